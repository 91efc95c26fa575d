//! Finds the files that a path stands for, and turns their bytes into text.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::limits::FILE_BYTES;

const STDIN: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) fn name(path: &Path) -> String {
    if path == Path::new(STDIN) { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |error| {
        let name = name(path);
        let hint = match error.kind() {
            io::ErrorKind::NotFound if name.contains("://") => "; URLs are not fetched, so download it first",
            io::ErrorKind::NotFound => "; check the path",
            _ => "",
        };
        Diagnostic::in_file(name, format!("cannot be read: {error}{hint}"))
    }
}

/// The path itself, or the manifests under it if it is a folder.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if path == Path::new(STDIN) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    let mut entered = BTreeSet::new();
    let mut pending = vec![path.to_owned()];
    while let Some(next) = pending.pop() {
        if next.is_dir() {
            // Links may lead to one folder twice, or round in a circle.
            if entered.insert(next.canonicalize().map_err(unreadable(&next))?) {
                pending.extend(visible_entries(&next).map_err(unreadable(&next))?.into_iter().rev());
            }
        } else if is_manifest(&next) && next.metadata().map_err(unreadable(&next))?.is_file() {
            files.push(next);
        }
    }
    if files.is_empty() {
        return Err(Diagnostic::in_file(name(path), "the folder holds no .yaml, .yml or .json file"));
    }
    Ok(files)
}

/// Sorted. Hidden names are version control's, editors' and macOS's, and never manifests.
fn visible_entries(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut entries = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            entries.insert(entry.path());
        }
    }
    Ok(entries)
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub(crate) fn bytes(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let too_large = || {
        let limit = FILE_BYTES >> 30;
        Diagnostic::in_file(name(path), format!("is larger than the limit of {limit} GiB; split it into several files"))
    };
    let mut bytes = Vec::new();
    let reader: Box<dyn Read> = if path == Path::new(STDIN) {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(unreadable(path))?;
        let size = file.metadata().map_err(unreadable(path))?.len();
        if size > FILE_BYTES {
            return Err(too_large());
        }
        bytes.reserve(size as usize);
        Box::new(file)
    };
    reader.take(FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable(path))?;
    if bytes.len() as u64 > FILE_BYTES {
        return Err(too_large());
    }
    if bytes.starts_with(b"\x1f\x8b") || bytes.starts_with(b"PK\x03\x04") {
        return Err(Diagnostic::in_file(name(path), "is compressed; unpack it first"));
    }
    Ok(bytes)
}

/// Bytes that are not Unicode become U+FFFD, as in kubectl: an accent in a comment does no harm.
pub(crate) fn decode(bytes: Vec<u8>) -> String {
    let mut text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    };
    // Files joined with `cat` carry their byte-order marks into the middle.
    if text.contains('\u{feff}') {
        text.retain(|character| character != '\u{feff}');
    }
    text
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    char::decode_utf16(units).map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}
