//! What the reader refuses, so that no input takes more than linear time and memory.

/// Bytes in one file.
pub(crate) const FILE_BYTES: u64 = 2 << 30;
/// Bytes in one object. An API server stores none above 3 MiB.
pub(crate) const OBJECT_BYTES: usize = 8 << 20;
/// Maps and lists within each other, in one object.
pub(crate) const DEPTH: usize = 100;
/// Bytes that anchors and aliases may copy for one object.
pub(crate) const ALIAS_BYTES: usize = 8 << 20;
/// Beyond [`ALIAS_BYTES`], they may copy this many times a file's own size for all its objects together.
pub(crate) const ALIAS_FACTOR: usize = 20;

pub(crate) fn too_deep() -> String {
    format!("maps and lists are nested more than {DEPTH} deep, which is the limit; check the brackets and indentation")
}

pub(crate) fn too_large() -> String {
    format!("the object is larger than the limit of {} MiB; no API server would store it", OBJECT_BYTES >> 20)
}
