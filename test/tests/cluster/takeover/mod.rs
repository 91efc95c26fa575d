//! `joiner-kwok` in a cluster that Karpenter runs, or ran until a moment ago.

mod karpenter;
mod shadow;
mod switch;
