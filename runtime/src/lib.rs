//! A small managed runtime that knows its true allocation counts.
