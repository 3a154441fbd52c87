//! FlareDB's Element Store.
