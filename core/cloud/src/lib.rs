//! The provider trait and its errors.
