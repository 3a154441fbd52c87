//! The flare binary: FlareDB's Job API, job driver and command line.
