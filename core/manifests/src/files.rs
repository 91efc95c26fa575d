//! Finds the files that a path stands for, and turns their bytes into text.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::string::FromUtf8Error;

use crate::Diagnostic;
use crate::limits::FILE_BYTES;

const STDIN: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
pub(crate) const NOT_UTF8: &str = "is not UTF-8 text; save it as UTF-8 (in PowerShell, use `Out-File -Encoding utf8`)";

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

/// The path itself or, for a folder, the manifests under it in order of name.
pub fn files_of(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if path == Path::new(STDIN) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = walk(path, |_| true)?;
    files.retain(|file| is_manifest(file));
    if files.is_empty() { Err(no_manifests(path)) } else { Ok(files) }
}

pub(crate) fn no_manifests(folder: &Path) -> Diagnostic {
    Diagnostic::in_file(name(folder), "the folder holds no .yaml, .yml or .json file")
}

/// The files under a folder that may be manifests or kustomizations. `is_wanted` is asked about them and about folders.
pub(crate) fn walk(path: &Path, mut is_wanted: impl FnMut(&Path) -> bool) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut files = Vec::new();
    let mut entered = BTreeSet::new();
    let mut pending = vec![path.to_owned()];
    while let Some(next) = pending.pop() {
        if next.is_dir() {
            // Links may lead to one folder twice, or round in a circle.
            if (next == path || is_wanted(&next)) && entered.insert(next.canonicalize().map_err(unreadable(&next))?) {
                pending.extend(visible_entries(&next).map_err(unreadable(&next))?.into_iter().rev());
            }
        } else if (is_manifest(&next) || next.ends_with("Kustomization"))
            && is_wanted(&next)
            && next.metadata().map_err(unreadable(&next))?.is_file()
        {
            files.push(next);
        }
    }
    Ok(files)
}

/// With links and `..` resolved, so that paths can be compared. One that does not exist stays as it is.
pub(crate) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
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

/// The UTF-8 text of a file, or of standard input for `-`.
pub fn text_of(path: &Path) -> Result<String, Diagnostic> {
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
    let mut text = String::from_utf8(bytes).map_err(|error| not_utf8(path, &error))?;
    // The byte-order mark that Windows editors write is not content, and JSON parsers refuse it.
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

fn not_utf8(path: &Path, error: &FromUtf8Error) -> Diagnostic {
    let bytes = error.as_bytes();
    if bytes.starts_with(b"\x1f\x8b") || bytes.starts_with(b"PK\x03\x04") {
        return Diagnostic::in_file(name(path), "is compressed; unpack it first");
    }
    let line = bytes[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
    Diagnostic::at(&name(path), line, NOT_UTF8)
}
