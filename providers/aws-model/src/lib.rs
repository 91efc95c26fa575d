//! EC2's instance types, without the SDK.
