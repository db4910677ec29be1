//! Cuts input into JSON values, one a line or pretty-printed, and finds the next after a bad one.

use std::{
    collections::VecDeque,
    io::{self, BufRead, Read},
};

use crate::whatsapp::baileys::MAX_JSON_BYTES;
use serde::{Deserialize, de::IgnoredAny};

const TOO_LONG: &str = "the value is over the limit of 16 MiB";
/// Each line of a value is kept until the value ends, at far more than a short line's own size.
const MAX_LINES: usize = 1_000_000;
const TOO_MANY_LINES: &str = "the value is over the limit of 1,000,000 lines";
/// A line that broken values have swallowed this often is tried alone, so that time stays linear.
const MAX_REREADS: u8 = 3;

/// Yields each value's first line number, and its text or what is wrong with it.
pub(super) struct Values<R> {
    input: Option<R>,
    lines_read: usize,
    unread: VecDeque<Line>,
    /// The rest of a pretty-printed value that has been reported is being passed over.
    in_bad_value: bool,
}

struct Line {
    number: usize,
    bytes: Vec<u8>,
    used: usize,
    rereads: u8,
    problem: Option<String>,
}

impl Line {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.used..]
    }
}

impl<R: BufRead> Values<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input: Some(input), lines_read: 0, unread: VecDeque::new(), in_bad_value: false }
    }

    fn next_line(&mut self) -> Option<Line> {
        if let Some(line) = self.unread.pop_front() {
            return Some(line);
        }
        let mut bytes = Vec::new();
        let problem = match read_line(self.input.as_mut()?, &mut bytes) {
            Ok(true) if bytes.is_empty() => {
                self.input = None;
                return None;
            }
            Ok(true) => None,
            Ok(false) => Some(TOO_LONG.into()),
            Err(error) => {
                self.input = None;
                Some(error.to_string())
            }
        };
        self.lines_read += 1;
        Some(Line { number: self.lines_read, bytes, used: 0, rereads: 0, problem })
    }

    fn value_from(&mut self, mut line: Line) -> Result<Vec<u8>, String> {
        let mut values =
            serde_json::Deserializer::from_slice(line.rest()).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Err(error)) if error.is_eof() && line.rereads < MAX_REREADS => {
                self.over_lines(line)
            }
            Some(Err(error)) => Err(not_json(&error, line.number)),
            _ => {
                let value = line.rest()[..values.byte_offset()].to_vec();
                line.used += value.len();
                self.unread.push_front(line);
                Ok(value)
            }
        }
    }

    fn over_lines(&mut self, first: Line) -> Result<Vec<u8>, String> {
        let (number, is_pretty) = (first.number, matches!(first.rest().trim_ascii(), b"{" | b"["));
        let mut feed = Feed { values: self, lines: vec![first], value: Vec::new() };
        let parsed = IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut feed));
        let Feed { mut lines, value, .. } = feed;
        let Err(error) = parsed else {
            lines.pop().into_iter().for_each(|rest| self.unread.push_front(rest));
            return Ok(value);
        };
        // A line that was cut short has swallowed the next ones, which may be whole.
        for line in lines.into_iter().skip(1).rev() {
            self.unread.push_front(Line { used: 0, rereads: line.rereads + 1, ..line });
        }
        self.in_bad_value = is_pretty;
        Err(if error.is_io() {
            io::Error::from(error).to_string()
        } else {
            not_json(&error, number)
        })
    }
}

impl<R: BufRead> Iterator for Values<R> {
    type Item = (usize, Result<String, String>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut line = self.next_line()?;
            let number = line.number;
            if let Some(problem) = line.problem.take() {
                return Some((number, Err(problem)));
            }
            let skips = self.in_bad_value && !matches!(line.rest(), [b'{' | b'[', ..]);
            self.in_bad_value = skips && !matches!(line.rest(), [b'}' | b']', ..]);
            if !skips && !line.rest().trim_ascii_start().is_empty() {
                let text = |bytes| String::from_utf8(bytes).map_err(|_| "not UTF-8 text".into());
                return Some((number, self.value_from(line).and_then(text)));
            }
        }
    }
}

/// Gives the JSON parser further lines as it asks for them, and keeps what it took.
struct Feed<'a, R> {
    values: &'a mut Values<R>,
    lines: Vec<Line>,
    value: Vec<u8>,
}

impl<R: BufRead> Read for Feed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.lines.last().is_none_or(|line| line.rest().is_empty()) {
            self.lines.extend(self.values.next_line());
        }
        if self.lines.len() > MAX_LINES {
            return Err(io::Error::other(TOO_MANY_LINES));
        }
        let Some(line) = self.lines.last_mut() else { return Ok(0) };
        if line.problem.is_some() || self.value.len() >= MAX_JSON_BYTES {
            return Err(io::Error::other(TOO_LONG));
        }
        let count = line.rest().read(buffer)?;
        self.value.extend_from_slice(&buffer[..count]);
        line.used += count;
        Ok(count)
    }
}

/// Says whether the line was within the limit. One that is not is passed over, not held.
fn read_line(input: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<bool> {
    let limit = MAX_JSON_BYTES + "\r\n".len();
    if input.take(limit as u64).read_until(b'\n', bytes)? < limit || bytes.ends_with(b"\n") {
        return Ok(true);
    }
    *bytes = Vec::new();
    input.skip_until(b'\n').map(|_| false)
}

fn not_json(error: &serde_json::Error, first_line: usize) -> String {
    let text = error.to_string();
    let problem = text.split(" at line ").next().unwrap_or_default();
    match error.line() {
        _ if error.is_eof() => "not JSON: the value does not end".into(),
        0 | 1 => format!("not JSON: {problem} at column {}", error.column()),
        later => format!("not JSON: {problem} at {}:{}", first_line + later - 1, error.column()),
    }
}
