//! A plain, slow audit of plans.
