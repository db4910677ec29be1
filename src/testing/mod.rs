//! Conformance suites for your own stores and transports.
