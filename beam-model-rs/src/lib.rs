//! Apache Beam's portability protos, gRPC clients and servers, and URN constants.
