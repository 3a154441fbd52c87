//! Turns a Beam pipeline into FlareDB's executable graph.
