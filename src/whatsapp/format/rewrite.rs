//! Copies the source from left to right, replacing parts of it.
//!
//! Text that nothing replaces is copied, so syntax that the parser skips is never lost.

use std::ops::Range;

pub(super) struct Rewrite<'a> {
    pub(super) source: &'a str,
    output: String,
    copied_to: usize,
    spare_repeats: usize,
}

impl<'a> Rewrite<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self {
            source,
            output: String::with_capacity(source.len() + 16),
            copied_to: 0,
            spare_repeats: source.len() * 4 + 4096,
        }
    }

    pub(super) fn replace(&mut self, range: Range<usize>, with: &str) {
        self.copy_to(range.start);
        self.output.push_str(with);
        self.copied_to = self.copied_to.max(range.end);
    }

    pub(super) fn insert(&mut self, at: usize, text: &str) {
        self.replace(at..at, text);
    }

    /// Copies the source up to `end`, and returns the length of the output.
    pub(super) fn copy_to(&mut self, end: usize) -> usize {
        if let Some(text) = self.source.get(self.copied_to..end) {
            self.output.push_str(text);
            self.copied_to = end;
        }
        self.output.len()
    }

    /// Removes the output after `length`, which [`Self::copy_to`] returned.
    pub(super) fn take_after(&mut self, length: usize) -> String {
        self.output.split_off(length)
    }

    /// Asks to write `bytes` that the source holds only once. Refusals keep the output linear.
    pub(super) fn may_repeat(&mut self, bytes: usize) -> bool {
        let left = self.spare_repeats.checked_sub(bytes);
        self.spare_repeats = left.unwrap_or(self.spare_repeats);
        left.is_some()
    }

    pub(super) fn finish(mut self, end: usize) -> String {
        self.copy_to(end);
        self.output
    }
}
