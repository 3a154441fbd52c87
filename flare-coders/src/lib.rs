//! Beam's wire formats: element boundaries, and conversion to and from Arrow.
