//! Kafka's own message schemas, read from its client jar, and a codec that follows them. It shares
//! nothing with the bridge's codec or its table of shapes, so each checks the other.

use std::process::Command;
use std::sync::LazyLock;

use bytes::{Buf, BufMut};
use serde_json::Value as Json;

use crate::harness::*;

/// The current release's first. Only the old one has the versions that Kafka 4 dropped.
static SCHEMAS: LazyLock<Vec<Json>> =
    LazyLock::new(|| [Release::Current, Release::Old].map(schemas).concat());

fn schemas(release: Release) -> Vec<Json> {
    let jar = release.jars().join(format!("kafka-clients-{}.jar", release.number()));
    let files = ["common/message/*Request.json", "common/message/*Response.json"];
    let text = Command::new("unzip").arg("-p").arg(jar).args(files).run().ok();
    // Some files end without a line break, before the next one's first comment.
    let text = text.replace("}//", "}\n//");
    let lines = text.lines().map(|line| if line.trim().starts_with("//") { "" } else { line });
    let json = lines.collect::<String>();
    serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect()
}

/// One request or response at one version.
pub struct Message {
    pub name: String,
    pub flexible: bool,
    fields: Vec<Field>,
}

pub struct Field {
    /// Such as `FetchRequest.Topics.TopicId`.
    pub path: String,
    /// The schema's `type`, less the `[]` of a list.
    pub kind: String,
    /// The schema's `entityType`, or nothing.
    pub entity: String,
    /// Those of a struct.
    pub fields: Vec<Field>,
    is_list: bool,
    is_nullable: bool,
    tag: Option<u64>,
    default: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Number(i64),
    /// A string, a uuid, bytes or records.
    Bytes(Vec<u8>),
}

/// What to put in a message.
pub trait Filler {
    /// Nothing for a list that is to have one element, which goes with the element around it.
    fn count(&self, list: &Field) -> Option<usize>;
    /// `index` is the place in the nearest counted list. Nothing stands for the field's default.
    fn value(&self, field: &Field, index: usize) -> Option<Value>;
}

impl Message {
    /// `kind` is `request` or `response`.
    pub fn load(kind: &str, key: i16, version: i16) -> Self {
        let mut all = SCHEMAS.iter().filter(|s| s["type"] == kind && s["apiKey"] == key);
        let schema = all.find(|schema| covers(&schema["validVersions"], version));
        let schema = schema.unwrap_or_else(|| panic!("Kafka has no {kind} {key} v{version}"));
        let name = schema["name"].as_str().unwrap();

        Self {
            name: name.into(),
            flexible: covers(&schema["flexibleVersions"], version),
            fields: fields(schema, schema, name, version),
        }
    }

    /// Every field that is no struct.
    pub fn leaves(&self) -> Vec<&Field> {
        let (mut open, mut leaves) = (Vec::from_iter(&self.fields), Vec::new());
        while let Some(field) = open.pop() {
            leaves.extend(field.fields.is_empty().then_some(field));
            open.extend(&field.fields);
        }
        leaves
    }

    /// With every optional and tagged field present.
    pub fn encode(&self, filler: &impl Filler) -> Vec<u8> {
        let mut out = Vec::new();
        self.put_struct(&self.fields, filler, 0, &mut out);
        out
    }

    /// Every value that is not null, in the order of the wire.
    pub fn decode(&self, mut body: &[u8]) -> Vec<(&Field, Value)> {
        let mut values = Vec::new();
        self.get_struct(&self.fields, &mut body, &mut values);
        assert!(body.is_empty(), "{} bytes follow the {}", body.len(), self.name);
        values
    }

    fn put_struct(&self, fields: &[Field], filler: &impl Filler, at: usize, out: &mut Vec<u8>) {
        let (plain, mut tagged): (Vec<_>, Vec<_>) = fields.iter().partition(|f| f.tag.is_none());
        plain.iter().for_each(|field| self.put_field(field, filler, at, out));
        if self.flexible {
            tagged.sort_by_key(|field| field.tag);
            put_varint(out, tagged.len() as u64);
            for field in tagged {
                let mut content = Vec::new();
                self.put_field(field, filler, at, &mut content);
                put_varint(out, field.tag.unwrap());
                put_varint(out, content.len() as u64);
                out.extend(content);
            }
        }
    }

    fn put_field(&self, field: &Field, filler: &impl Filler, at: usize, out: &mut Vec<u8>) {
        let mut indexes = at..at + 1;
        if field.is_list {
            indexes = filler.count(field).map_or(indexes, |count| 0..count);
            self.put_length(indexes.len(), 4, out);
        } else if field.is_nullable && !field.fields.is_empty() {
            out.push(1);
        }
        for at in indexes {
            if !field.fields.is_empty() {
                self.put_struct(&field.fields, filler, at, out);
                continue;
            }
            match (field.layout(), filler.value(field, at)) {
                (Layout::Number(width), Some(Value::Number(value))) => out.put_int(value, width),
                (Layout::Number(width), _) => out.put_int(field.default, width),
                (Layout::Uuid, Some(Value::Bytes(id))) => out.extend(id),
                (Layout::Uuid, _) => out.extend([0; 16]),
                (Layout::Counted(width), Some(Value::Bytes(bytes))) => {
                    self.put_length(bytes.len(), width, out);
                    out.extend(bytes);
                }
                (Layout::Counted(width), _) => self.put_length(0, width, out),
            }
        }
    }

    fn put_length(&self, length: usize, width: usize, out: &mut Vec<u8>) {
        match self.flexible {
            true => put_varint(out, length as u64 + 1),
            false => out.put_int(length as i64, width),
        }
    }

    fn get_struct<'a>(&self, fields: &'a [Field], input: &mut &[u8], out: &mut Values<'a>) {
        for field in fields.iter().filter(|field| field.tag.is_none()) {
            self.get_field(field, input, out);
        }
        for _ in 0..if self.flexible { get_varint(input) } else { 0 } {
            let (tag, length) = (get_varint(input), get_varint(input) as usize);
            let field = fields.iter().find(|field| field.tag == Some(tag)).expect("a known tag");
            self.get_field(field, &mut input.split_off(..length).unwrap(), out);
        }
    }

    fn get_field<'a>(&self, field: &'a Field, input: &mut &[u8], out: &mut Values<'a>) {
        let count = match field {
            Field { is_list: true, .. } => self.get_length(field, 4, input).unwrap_or(0),
            Field { is_nullable: true, fields, .. } if !fields.is_empty() => {
                usize::from(input.get_i8() == 1)
            }
            _ => 1,
        };
        for _ in 0..count {
            if !field.fields.is_empty() {
                self.get_struct(&field.fields, input, out);
                continue;
            }
            let length = match field.layout() {
                Layout::Number(width) => {
                    out.push((field, Value::Number(input.get_int(width))));
                    continue;
                }
                Layout::Uuid => Some(16),
                Layout::Counted(width) => self.get_length(field, width, input),
            };
            let bytes = length.map(|length| input.split_off(..length).unwrap().to_vec());
            out.extend(bytes.map(|bytes| (field, Value::Bytes(bytes))));
        }
    }

    fn get_length(&self, field: &Field, width: usize, input: &mut &[u8]) -> Option<usize> {
        let length =
            if self.flexible { get_varint(input) as i64 - 1 } else { input.get_int(width) };
        // Java refuses such a message.
        assert!(length >= 0 || field.is_nullable, "{} may not be null", field.path);
        length.try_into().ok()
    }
}

pub type Values<'a> = Vec<(&'a Field, Value)>;

enum Layout {
    Number(usize),
    Uuid,
    /// With the width of its length, in a version that is not flexible.
    Counted(usize),
}

impl Field {
    pub fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap()
    }

    pub fn is_number(&self) -> bool {
        matches!(self.layout(), Layout::Number(_))
    }

    /// The values that each element of a list has exactly one of.
    pub fn members(&self) -> Vec<&Field> {
        match &self.fields[..] {
            [] => vec![self],
            fields => fields.iter().filter(|f| !f.is_list && f.fields.is_empty()).collect(),
        }
    }

    fn layout(&self) -> Layout {
        match &*self.kind {
            "bool" | "int8" => Layout::Number(1),
            "int16" | "uint16" => Layout::Number(2),
            "int32" => Layout::Number(4),
            "int64" | "float64" => Layout::Number(8),
            "uuid" => Layout::Uuid,
            "string" => Layout::Counted(2),
            "bytes" | "records" => Layout::Counted(4),
            other => panic!("{} has the unknown type {other}", self.path),
        }
    }
}

fn fields(schema: &Json, parent: &Json, path: &str, version: i16) -> Vec<Field> {
    let field = |json: &Json| {
        let path = format!("{path}.{}", json["name"].as_str().unwrap());
        let written = json["type"].as_str().unwrap();
        let kind = written.trim_start_matches("[]");
        let mut common = schema["commonStructs"].as_array().into_iter().flatten();
        let definition = common.find(|common| common["name"] == kind).unwrap_or(json);
        let default = json["default"].to_string().replace('"', "");
        let hex = default.strip_prefix("0x").and_then(|hex| i64::from_str_radix(hex, 16).ok());
        Field {
            fields: fields(schema, definition, &path, version),
            path,
            kind: kind.into(),
            entity: json["entityType"].as_str().unwrap_or_default().into(),
            is_list: kind != written,
            is_nullable: covers(&json["nullableVersions"], version),
            tag: json["tag"].to_string().replace('"', "").parse().ok(),
            default: hex.or(default.parse().ok()).unwrap_or(i64::from(default == "true")),
        }
    };
    let all = parent["fields"].as_array().into_iter().flatten();
    let present =
        |json: &&Json| covers(json.get("versions").unwrap_or(&json["taggedVersions"]), version);
    all.filter(present).map(field).collect()
}

/// Whether `3`, `3+`, `0-12` or `none` holds a version.
fn covers(versions: &Json, version: i16) -> bool {
    let text = versions.as_str().unwrap_or("none").replace('+', "-32767");
    let (min, max) = text.split_once('-').unwrap_or((&text, &text));
    min.parse().is_ok_and(|min: i16| (min..=max.parse().unwrap()).contains(&version))
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn get_varint(input: &mut &[u8]) -> u64 {
    match input.get_u8() {
        last @ ..0x80 => last.into(),
        more => u64::from(more & 0x7f) | get_varint(input) << 7,
    }
}
