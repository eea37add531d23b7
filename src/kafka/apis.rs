//! The one table of supported APIs. What is not in it is neither advertised nor forwarded.
//!
//! Each row gives an API's versions and the wire shapes of its request and its response, in the
//! notation of [`super::shape`].
//!
//! To add a version:
//!
//! 1. Update `kafka-protocol` if it has the version. If not, mark the fields that it lacks with `+`,
//!    `-` or `tid`, and [`super::convert`] makes up the difference.
//! 2. Widen the row's versions, and add the new fields to its two shapes.
//! 3. Run `tests/run`. One test checks the shapes against the codec. The sweep reads the schemas in
//!    Kafka's own jar, and names each new field that holds a topic, an id, a host or a port.
//! 4. Handle those fields in the family's file under `session/rewrite`. For a struct that names a
//!    topic, that is one line in `entries!`.
//! 5. Update the table in docs/reference/protocol.md, which a test compares with the code.
//!
//! A new API also needs an `impl Rewrite`, and its name in `dispatch!` in `session/rewrite/mod.rs`.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use kafka_protocol::messages::ApiKey;

use super::shape::Shape;

/// One supported API.
pub(crate) struct Api {
    pub key: ApiKey,
    pub name: &'static str,
    pub versions: RangeInclusive<i16>,
    notation: [&'static str; 2],
    shapes: OnceLock<Vec<[Shape; 2]>>,
}

impl Api {
    pub fn find(key: i16) -> Option<&'static Api> {
        APIS.iter().find(|api| api.key as i16 == key)
    }

    /// For messages about any API, offered or not.
    pub fn label(key: i16) -> String {
        ApiKey::try_from(key).map_or_else(|()| format!("API {key}"), |key| format!("{key:?}"))
    }

    pub fn request_shape(&self, version: i16) -> Option<&Shape> {
        self.shapes(version).map(|[request, _]| request)
    }

    pub fn response_shape(&self, version: i16) -> Option<&Shape> {
        self.shapes(version).map(|[_, response]| response)
    }

    /// Whether this version has topic ids where the codec has names.
    pub fn has_ids_for_names(&self, version: i16) -> bool {
        self.request_shape(version).is_some_and(|shape| shape.has_ids_for_names)
    }

    fn shapes(&self, version: i16) -> Option<&[Shape; 2]> {
        let compile = |version| {
            let flexible = self.key.request_header_version(version) >= 2;
            self.notation.map(|notation| Shape::compile(notation, version, flexible))
        };
        let all = self.shapes.get_or_init(|| self.versions.clone().map(compile).collect());
        all.get(usize::try_from(version.checked_sub(*self.versions.start())?).ok()?)
    }
}

macro_rules! apis {
    ($($key:ident $min:literal..=$max:literal $request:literal $response:literal;)*) => {
        pub(crate) static APIS: [Api; [$($min),*].len()] = [$(Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $min..=$max,
            notation: [$request, $response],
            shapes: OnceLock::new(),
        }),*];
    };
}

// AddPartitionsToTxn stops short of what the codec can read: v4 is spoken between brokers only.
apis! {
    Produce 3..=13
        "str i16 i32 *{str@3-12 uuid@13+ *{i32 bytes}}"
        "*{str@3-12 uuid@13+ *{i32 i16 i64 i64 i64@5+ *{i32 str}@8+ str@8+ #0={i32 i32}@10+}} \
         i32 #0=*{i32 str i32 str}@10+";
    Fetch 4..=18
        "i32@4-14 #1={i32 i64}@15+ i32 i32 i32 i8 i32@7+ i32@7+ *{str@4-12 uuid@13+ *{i32 \
         i32@9+ i64 i32@12+ i64@5+ i32}} *{str@7-12 uuid@13+ *i32}@7+ str@11+"
        "i32 i16@7+ i32@7+ *{str@4-12 uuid@13+ *{i32 i16 i64 i64 i64@5+ #0={i32 i64}@12+ \
         #1={i32 i32}@12+ *{i64 i64} i32@11+ bytes}} #0=*{i32 str i32 str}@16+";
    ListOffsets 1..=11
        "i32 i8@2+ *{str *{i32 i32@4+ i64}} i32@10+"
        "i32@2+ *{str *{i32 i16 i64 i64 i32@4+}}";
    Metadata 0..=13
        "*{uuid@10+ str} i8@4+ i8@8-10 i8@8+"
        "i32@3+ *{i32 str i32 str@1+} str@2+ i32@1+ *{i16 str uuid@10+ i8@1+ *{i16 i32 i32 \
         i32@7+ *i32 *i32 *i32@5+} i32@8+} i32@8-10 i16@13+";
    OffsetCommit 1..=10
        "str i32 str str@7+ -i64@1-1 i64@2-4 *{str@1-9 tid@10+ *{i32 i64 +i64@1-1 i32@6+ str}}"
        "i32@3+ *{str@1-9 tid@10+ *{i32 i16}}";
    OffsetFetch 1..=10
        "str@1-7 *{str *idx}@1-7 *{str str@9+ i32@9+ *{str@8-9 tid@10+ *idx}}@8+ i8@7+"
        "i32@3+ *{str *{i32 i64 i32@5+ str i16}}@1-7 i16@2-7 *{str *{str@8-9 tid@10+ *{i32 i64 \
         i32 str i16}} i16}@8+";
    FindCoordinator 0..=6
        "str@0-3 i8@1+ *str@4+"
        "i32@1+ i16@0-3 str@1-3 i32@0-3 str@0-3 i32@0-3 *{str i32 str i32 i16 str}@4+";
    JoinGroup 0..=9
        "str i32 i32@1+ str str@5+ str *{str bytes} str@8+"
        "i32@2+ i16 i32 str@7+ str str i8@9+ str *{str str@5+ bytes}";
    Heartbeat 0..=4
        "str i32 str str@3+"
        "i32@1+ i16";
    LeaveGroup 0..=5
        "str str@0-2 *{str str str@5+}@3+"
        "i32@1+ i16 *{str str i16}@3+";
    SyncGroup 0..=5
        "str i32 str str@3+ str@5+ str@5+ *{str bytes}"
        "i32@1+ i16 str@5+ str@5+ bytes";
    DescribeGroups 0..=6
        "*str i8@3+"
        "i32@1+ *{i16 str@6+ str str str str *{str str@4+ str str bytes bytes} i32@3+}";
    ListGroups 0..=5
        "*str@4+ *str@5+"
        "i32@1+ i16 *{str str str@4+ str@5+}";
    SaslHandshake 0..=1
        "str"
        "i16 *str";
    ApiVersions 0..=5
        "str@3+ str@3+ +str@5+ +i32@5+"
        "i16 *{i16 i16 i16} i32@1+ #0=*{str i16 i16}@3+ #1=i64@3+ #2=*{str i16 i16}@3+";
    CreateTopics 0..=7
        "*{str i32 i16 *{i32 *i32} *{str str}} i32 -i8@0-0 i8@1+"
        "-i32@0-1 i32@2+ *{str uuid@7+ i16 -str@0-0 str@1+ #0=i16@5+ i32@5+ i16@5+ *{str str i8 i8 i8}@5+}";
    DeleteTopics 0..=6
        "*{str uuid}@6+ *str@0-5 i32"
        "-i32@0-0 i32@1+ *{str uuid@6+ i16 str@5+}";
    DeleteRecords 0..=2
        "*{str *{i32 i64}} i32"
        "i32 *{str *{i32 i64 i16}}";
    InitProducerId 0..=5
        "str i32 i64@3+ i16@3+"
        "i32 i16 i64 i16";
    OffsetForLeaderEpoch 2..=4
        "i32@3+ *{str *{i32 i32 i32}}"
        "i32 *{str *{i16 i32 i32 i64}}";
    AddPartitionsToTxn 0..=3
        "str i64 i16 *{str *idx}"
        "i32 *{str *{i32 i16}}";
    AddOffsetsToTxn 0..=4
        "str i64 i16 str"
        "i32 i16";
    EndTxn 0..=5
        "str i64 i16 i8"
        "i32 i16 i64@5+ i16@5+";
    TxnOffsetCommit 0..=6
        "str str i64 i16 i32@3+ str@3+ str@3+ *{str@0-5 tid@6+ *{i32 i64 i32@2+ str}}"
        "i32 *{str@0-5 tid@6+ *{i32 i16}}";
    DescribeConfigs 0..=4
        "*{i8 str *str} -i8@0-0 i8@1+ i8@3+"
        "i32 *{i16 str i8 str *{str str i8 i8 i8 -*{str str i8}@0-0 *{str str i8}@1+ i8@3+ str@3+}}";
    AlterConfigs 0..=2
        "*{i8 str *{str str}} i8"
        "i32 *{i16 str i8 str}";
    SaslAuthenticate 0..=2
        "bytes"
        "i16 str bytes i64@1+";
    CreatePartitions 0..=3
        "*{str i32 *{*i32}} i32 i8"
        "i32 *{str i16 str}";
    DeleteGroups 0..=3
        "*str"
        "i32 *{str i16 +str@3+}";
    IncrementalAlterConfigs 0..=1
        "*{i8 str *{str i8 str}} i8"
        "i32 *{i16 str i8 str}";
    ListPartitionReassignments 0..=0
        "i32 *{str *i32}"
        "i32 i16 str *{str *{i32 *i32 *i32 *i32}}";
    OffsetDelete 0..=0
        "str *{str *{i32}}"
        "i16 i32 *{str *{i32 i16}}";
    DescribeCluster 0..=2
        "i8 i8@1+ i8@2+"
        "i32 i16 str i8@1+ str i32 *{i32 str i32 str i8@2+} i32";
    DescribeProducers 0..=0
        "*{str *idx}"
        "i32 *{str *{i32 i16 str *{i64 i32 i32 i64 i32 i64}}}";
    DescribeTransactions 0..=0
        "*str"
        "i32 *{i16 str str i32 i64 i64 i16 *{str *i32}}";
    ListTransactions 0..=2
        "*str *i64 i64@1+ str@2+"
        "i32 i16 *str *{str i64 str}";
    ConsumerGroupHeartbeat 0..=1
        "str str i32 str str i32 *str str@1+ str *{uuid *i32}"
        "i32 i16 str str i32 i32 ?{*{uuid *i32}}";
    ConsumerGroupDescribe 0..=1
        "*str i8"
        "i32 *{i16 str str str i32 i32 str *{str str str i32 str str *str str {*{uuid str \
         *i32}} {*{uuid str *i32}} i8@1+} i32}";
    ListConfigResources 0..=1
        "*i8@1+"
        "i32 i16 *{str i8@1+}";
    ShareGroupHeartbeat 1..=1
        "str str i32 str *str"
        "i32 i16 str str i32 i32 ?{*{uuid *i32}}";
    ShareGroupDescribe 1..=1
        "*str i8"
        "i32 *{i16 str str str i32 i32 str *{str str i32 str str *str {*{uuid str *i32}}} i32}";
    ShareFetch 1..=2
        "str str i32 i32 i32 i32 i32 i32 +i8@2+ +i8@2+ *{uuid *{i32 *{i64 i64 *i8}}} *{uuid *i32}"
        "i32 i16 str i32 *{uuid *{i32 i16 str i16 str {i32 i32} bytes *{i64 i64 i16}}} *{i32 \
         str i32 str}";
    ShareAcknowledge 1..=2
        "str str i32 +i8@2+ *{uuid *{i32 *{i64 i64 *i8}}}"
        "i32 i16 str +i32@2+ *{uuid *{i32 i16 str {i32 i32}}} *{i32 str i32 str}";
    DescribeShareGroupOffsets 0..=1
        "*{str *{str *idx}}"
        "i32 *{str *{str uuid *{i32 i64 i32 +i64@1+ i16 str}} i16 str}";
    AlterShareGroupOffsets 0..=0
        "str *{str *{i32 i64}}"
        "i32 i16 str *{str uuid *{i32 i16 str}}";
    DeleteShareGroupOffsets 0..=0
        "str *{str}"
        "i32 i16 str *{str uuid i16 str}";
}
