//! Splits a timeline into JSON lines or YAML documents, holding one at a time.

use std::io::{BufRead, Read};

use joiner_manifests::{Diagnostic, Origin};
use serde_json::Value;

/// An API server stores no object above 3 MiB.
const EVENT_BYTES: usize = 4 << 20;

/// The text of one event.
pub(super) struct Document<'a> {
    file: &'a str,
    /// The first line that is neither blank nor a comment.
    pub(super) line: usize,
    text: String,
    is_json: bool,
    origin: Option<Origin>,
}

pub(super) struct Documents<'a, R> {
    file: &'a str,
    reader: R,
    lines_read: usize,
    /// Decided by the first line that has content.
    is_json: Option<bool>,
    /// The `---` line that ended the last document.
    marker: Option<String>,
}

impl<'a, R: BufRead> Documents<'a, R> {
    pub(super) fn new(file: &'a str, reader: R) -> Self {
        Self { file, reader, lines_read: 0, is_json: None, marker: None }
    }

    pub(super) fn next(&mut self) -> Result<Option<Document<'a>>, Diagnostic> {
        let (mut text, mut content_line) = (String::new(), None);
        while let Some(line) = self.marker.take().map_or_else(|| self.line(), |marker| Ok(Some(marker)))? {
            let after_marker =
                line.strip_prefix("---").filter(|it| it.is_empty() || it.starts_with(char::is_whitespace));
            if after_marker.is_some() && content_line.is_some() {
                self.marker = Some(line);
                break;
            }
            if content_line.is_none() {
                let content = after_marker.unwrap_or(&line).trim();
                if content.is_empty() || content.starts_with(['#', '%']) || content == "..." {
                    continue;
                }
                if content.starts_with('[') || content.split_whitespace().next() == Some("-") {
                    let fix = "write one event to a line of JSON, as `jq -c '.[]'` does, or to a YAML document";
                    return Err(self.error(self.lines_read, format!("this is a list; {fix}")));
                }
                if content.starts_with("//") || content.starts_with("/*") {
                    return Err(self.error(self.lines_read, "a comment must begin with #".to_owned()));
                }
                content_line = Some(self.lines_read);
                let looks_like_json = content.strip_prefix('{').is_some_and(|it| it.trim_start().starts_with('"'));
                if *self.is_json.get_or_insert(looks_like_json && after_marker.is_none()) {
                    text = content.to_owned();
                    break;
                }
            }
            text += &line;
            if text.len() > EVENT_BYTES {
                return Err(self.too_large(content_line.unwrap_or_default()));
            }
        }
        let (file, is_json) = (self.file, self.is_json == Some(true));
        Ok(content_line.map(|line| Document { file, line, text, is_json, origin: None }))
    }

    fn line(&mut self) -> Result<Option<String>, Diagnostic> {
        let mut bytes = Vec::new();
        let read = self.reader.by_ref().take(EVENT_BYTES as u64 + 1).read_until(b'\n', &mut bytes);
        read.map_err(|error| Diagnostic::in_file(self.file, format!("cannot be read: {error}")))?;
        self.lines_read += 1;
        if bytes.len() > EVENT_BYTES {
            return Err(self.too_large(self.lines_read));
        }
        let not_text = |_| self.error(self.lines_read, "is not UTF-8 text; unpack it, or save it as UTF-8".to_owned());
        let line = String::from_utf8(bytes).map_err(not_text)?;
        if line.trim_end().contains('\r') {
            return Err(self.error(self.lines_read, "lines end in CR alone; save the file with LF or CRLF".to_owned()));
        }
        // Each of several files that were joined may begin with a byte-order mark.
        Ok((!line.is_empty()).then(|| line.trim_start_matches('\u{feff}').to_owned()))
    }

    fn too_large(&self, line: usize) -> Diagnostic {
        let limit = EVENT_BYTES >> 20;
        self.error(
            line,
            format!("the event is larger than the limit of {limit} MiB; give each its own line or document"),
        )
    }

    fn error(&self, line: usize, message: String) -> Diagnostic {
        Diagnostic { line: Some(line), ..Diagnostic::in_file(self.file, message) }
    }
}

impl Document<'_> {
    pub(super) fn parse(&mut self) -> Result<Value, Diagnostic> {
        let text = std::mem::take(&mut self.text);
        if self.is_json {
            return serde_json::from_str(&text).map_err(|error| {
                let cause = error.to_string().replace(" line 1 ", " ");
                self.diagnose("", format!("not valid JSON: {cause}; write one whole event on each line"))
            });
        }
        let mut found = Vec::new();
        let read = joiner_manifests::read_yaml_values(self.file, text, &mut |document| {
            found.push(document);
            Ok(())
        });
        read.map_err(|mut error| {
            // The reader's own advice on this is for manifests.
            if error.message.contains("JSON values in a row") {
                error.message = "a second event starts here; put a line of --- before it, or use `jq -c`".to_owned();
            }
            self.in_file(error)
        })?;
        let mut found = found.into_iter();
        let Some(first) = found.next() else { return Ok(Value::Null) };
        let again = first.repeated.first().map(|field| first.origin.diagnose(field, "is given twice"));
        let again = again.or_else(|| found.next().map(|second| second.origin.diagnose("", "follows another event")));
        if let Some(mut error) = again {
            error.message += "; if a new event starts here, put a line of --- before it";
            return Err(self.in_file(error));
        }
        self.origin = Some(first.origin);
        Ok(first.value)
    }

    /// On the line of `field`, if the event has several.
    pub(super) fn diagnose(&self, field: &str, message: impl Into<String>) -> Diagnostic {
        match &self.origin {
            Some(origin) => self.in_file(origin.diagnose(field, message)),
            None => {
                Diagnostic { line: Some(self.line), field: field.into(), ..Diagnostic::in_file(self.file, message) }
            }
        }
    }

    /// Counts the line from the file's start, not the document's.
    fn in_file(&self, error: Diagnostic) -> Diagnostic {
        Diagnostic { line: error.line.map(|line| line + self.line - 1), ..error }
    }
}
