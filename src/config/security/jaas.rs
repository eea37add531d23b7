//! The value of `sasl.jaas.config`: `Module flag name="value" … ;`.
//!
//! A misplaced quote turns part of a password into a name, so no error quotes the text.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

const SHAPE: &str = "must look like `…LoginModule required name=\"value\" name=\"value\";`";

pub(super) struct Jaas {
    /// The class's name without its package.
    pub module: String,
    pub options: BTreeMap<String, String>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

impl Jaas {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let tokens = tokens(text)?;
        let [Token::Text(class), Token::Text(flag), rest @ ..] = &tokens[..] else {
            return Err(SHAPE);
        };
        let flags = ["required", "requisite", "sufficient", "optional"];
        if !flags.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err(SHAPE);
        }
        let (mut rest, mut options) = (rest, BTreeMap::new());
        while let [Token::Text(name), Token::Equals, Token::Text(value), later @ ..] = rest {
            options.insert(name.clone(), value.clone());
            rest = later;
        }
        match rest {
            [] | [Token::End] => {
                Ok(Self { module: class.rsplit('.').next().unwrap_or(class).into(), options })
            }
            [Token::End, ..] => Err("must hold one login module, with nothing after its `;`"),
            _ => Err(SHAPE),
        }
    }
}

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let (mut chars, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        tokens.push(match c {
            '=' => Token::Equals,
            ';' => Token::End,
            '"' | '\'' => Token::Text(quoted(&mut chars, c)?),
            '“' | '”' | '‘' | '’' => return Err("has typographic quotes: use plain ones"),
            _ if c.is_whitespace() => continue,
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().ok_or("has a comment that is never closed")? != '*'
                    || chars.next_if_eq(&'/').is_none()
                {}
                continue;
            }
            '/' if chars.next_if_eq(&'/').is_some() => {
                while chars.next_if(|c| *c != '\n').is_some() {}
                continue;
            }
            _ => {
                let mut word = String::from(c);
                while let Some(c) = chars.next_if(|c| !c.is_whitespace() && !"=;\"'".contains(*c)) {
                    word.push(c);
                }
                Token::Text(word)
            }
        });
    }
    Ok(tokens)
}

/// Reads up to the closing quote, with the escapes of Java's `StreamTokenizer`.
fn quoted(chars: &mut Peekable<Chars>, quote: char) -> Result<String, &'static str> {
    const OPEN: &str = "has a quote that is never closed";
    let mut text = String::new();
    loop {
        text.push(match chars.next().ok_or(OPEN)? {
            c if c == quote => return Ok(text),
            '\\' => match chars.next().ok_or(OPEN)? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => {
                    let mut code = first as u8 - b'0';
                    for _ in 0..if first <= '3' { 2 } else { 1 } {
                        let Some(digit) = chars.next_if(|c| c.is_digit(8)) else { break };
                        code = code * 8 + (digit as u8 - b'0');
                    }
                    code.into()
                }
                other => other,
            },
            c => c,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_bare_words_read_as_in_java() {
        let text = r#" a.b.PlainLoginModule  REQUIRED username = svc-1 password="p\"a;s=s\\\101'"
            other='x y' ;"#;
        let jaas = Jaas::parse(text).unwrap();
        assert_eq!(jaas.module, "PlainLoginModule");
        let options: Vec<_> = jaas.options.iter().map(|(k, v)| format!("{k} {v}")).collect();
        assert_eq!(options, ["other x y", r#"password p"a;s=s\A'"#, "username svc-1"]);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("", "must look like"),
            ("M username=\"a\";", "must look like"),
            ("M required password=\"a\"b\" c\";", "must look like"),
            ("M required password=\"a;", "never closed"),
            ("M required password=“a”;", "typographic"),
            ("M required; N required;", "one login module"),
        ] {
            assert!(Jaas::parse(text).err().unwrap().contains(expected), "{text}");
        }
    }
}
