//! The API types, and the CRDs generated from them.
