//! Runtime observability: objects per second with honest intervals.
