//! Adds a part to multipart user data. The user's parts keep their headers and their encoding.

use mail_parser::{MessageParser, MimeHeaders};

use super::{Error, MAX_BYTES};

pub(super) const SHELL: &str = "text/x-shellscript; charset=\"us-ascii\"";

/// Headers, a blank line and a body.
pub(super) struct Part(String);

impl Part {
    pub(super) fn new(content_type: &str, body: &str) -> Self {
        Self(format!("Content-Type: {content_type}\n\n{body}"))
    }

    /// A part that the node's parser stumbles over would hide ours, which comes after it.
    fn from_lines(number: usize, lines: &[&str]) -> Result<Self, Error> {
        let (headers, rest) = lines.split_at(lines.iter().position(|line| line.is_empty()).unwrap_or(lines.len()));
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let is_header = |(index, line): &(usize, &&str)| {
            (*index > 0 && line.starts_with([' ', '\t'])) || line.split_once(':').is_some_and(|(name, _)| is_name(name))
        };
        if let Some((index, _)) = headers.iter().enumerate().find(|line| !is_header(line)) {
            let place = format!("line {} of part {number}", index + 1);
            return Err(invalid(&format!("{place} is not a MIME header; put an empty line before a part's content")));
        }
        let headers: String = headers.iter().map(|header| format!("{header}\n")).collect();
        Ok(Self(format!("{headers}\n{}", rest.get(1..).unwrap_or_default().join("\n"))))
    }
}

/// The parts of `own`, then `last`. If `own` is not MIME, it is one part of `own_type`.
pub(super) fn merge(own: &str, own_type: &str, last: Part) -> Result<String, Error> {
    let own = own.replace('\r', "");
    let trimmed = own.trim_start();
    let starts_with =
        |header: &str| trimmed.get(..header.len()).is_some_and(|start| start.eq_ignore_ascii_case(header));
    let mut parts = if starts_with("MIME-Version:") || starts_with("Content-Type:") {
        split(trimmed)?
    } else {
        Vec::from_iter((!trimmed.is_empty()).then(|| Part::new(own_type, &own)))
    };
    parts.push(last);

    // Each candidate boundary scans all the text, which could hold thousands of them. Text that long is refused later
    // anyway.
    let is_too_long = parts.iter().map(|part| part.0.len()).sum::<usize>() > MAX_BYTES;
    let is_free =
        |boundary: &String| is_too_long || parts.iter().all(|part| !part.0.contains(&format!("--{boundary}")));
    let boundary =
        ["//".to_owned()].into_iter().chain((0_u64..).map(|n| format!("//{n}//"))).find(is_free).unwrap_or_default();
    let body: String = parts.iter().map(|part| format!("--{boundary}\n{}\n", part.0)).collect();
    Ok(format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n{body}--{boundary}--\n"))
}

fn split(message: &str) -> Result<Vec<Part>, Error> {
    let lines: Vec<_> = message.split('\n').collect();
    let headers = MessageParser::new().parse_headers(message);
    let content_type = headers.as_ref().and_then(|headers| headers.content_type());
    let content_type = content_type.ok_or_else(|| invalid("its MIME headers have no Content-Type; add one"))?;
    if !content_type.ctype().eq_ignore_ascii_case("multipart") {
        return Ok(vec![Part::from_lines(1, &lines)?]);
    }
    let boundary =
        content_type.attribute("boundary").ok_or_else(|| invalid("its Content-Type names no boundary; add one"))?;
    let (opening, closing) = (format!("--{boundary}"), format!("--{boundary}--"));
    let end = lines.iter().position(|line| line.trim_end() == closing);
    let pieces: Vec<_> = lines[..end.unwrap_or(lines.len())].split(|line| line.trim_end() == opening).skip(1).collect();
    if pieces.is_empty() && end.is_none() {
        return Err(invalid("no line has the boundary that its Content-Type names; start each part with -- and that"));
    }
    let pieces = (1..).zip(pieces).filter(|(_, lines)| lines.iter().any(|line| !line.trim().is_empty()));
    pieces.map(|(number, lines)| Part::from_lines(number, lines)).collect()
}

/// It quotes nothing: the message reaches logs and events, and user data may hold secrets.
fn invalid(fault: &str) -> Error {
    Error::Invalid(format!("spec.userData: {fault}"))
}
