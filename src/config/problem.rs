//! What is wrong with a file, and where.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Problem {
    pub line: Option<usize>,
    pub message: String,
}

/// The problems that were found, one a line. No message quotes the file, which may hold secrets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Problems(Vec<(String, Problem)>);

impl Problems {
    /// How many are shown. One slip can repeat in every entry of a generated file.
    pub(super) const MOST: usize = 50;
    /// A message can quote a key or a name of any length.
    const LONGEST: usize = 600;
    pub(super) fn new(origin: impl fmt::Display, mut list: Vec<Problem>) -> Self {
        list.sort_by_key(|problem| problem.line);
        list.dedup();
        list.truncate(Self::MOST + 1);
        for Problem { message, .. } in &mut list {
            message.truncate(message.floor_char_boundary(Self::LONGEST));
        }
        Self(list.into_iter().map(|problem| (origin.to_string(), problem)).collect())
    }

    pub(super) fn one(origin: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self::new(origin, vec![Problem { line: None, message: message.to_string() }])
    }

    /// The same problems, for a value that came from the command line.
    pub(super) fn of_flag(self, flag: &str) -> Self {
        let bare = |(_, Problem { message, .. })| {
            let fault = message.split_once("`: ").map_or(&*message, |(_key, fault)| fault);
            Problem { line: None, message: fault.into() }
        };
        Self::new(flag, self.0.into_iter().map(bare).collect())
    }

    /// The same problems, for a text that has so many lines before it in its file.
    pub(super) fn below(mut self, lines: usize) -> Self {
        self.0
            .iter_mut()
            .flat_map(|(_, problem)| &mut problem.line)
            .for_each(|line| *line += lines);
        self
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.0.len() > Self::MOST
    }

    pub(super) fn and(mut self, more: Option<Self>) -> Self {
        self.0.extend(more.into_iter().flat_map(|more| more.0));
        self
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (n, (origin, Problem { line, message })) in self.0.iter().take(Self::MOST).enumerate() {
            write!(f, "{}{origin}", if n == 0 { "" } else { "\n" })?;
            if let Some(line) = line {
                write!(f, ":{line}")?;
            }
            write!(f, ": {message}")?;
        }
        if self.is_cut_short() {
            write!(f, "\nThere are more problems; these are the first {}.", Self::MOST)?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}
