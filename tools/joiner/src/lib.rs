//! Shows what Joiner would do, and why.
