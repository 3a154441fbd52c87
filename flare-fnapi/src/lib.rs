//! Beam's Fn API services, and starting, watching and stopping SDK workers.
