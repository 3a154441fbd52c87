//! Event time and scheduling, as synchronous state machines.
