//! The fields of an encoded query.
//!
//! The Table API ignores a condition that it does not understand, and so returns more rows. It also
//! leaves unknown fields out of its rows, which is how a mistyped one is found.

/// What may follow a field's name. Each longer operator starts with one of these.
const OPERATORS: [&str; 30] = [
    "=",
    "!=",
    "<",
    ">",
    "ANYTHING",
    "BETWEEN",
    "CHANGES",
    "CONTAINS",
    "DATEPART",
    "DOES NOT CONTAIN",
    "DYNAMIC",
    "EMPTYSTRING",
    "ENDSWITH",
    "GT_",
    "IN",
    "ISEMPTY",
    "ISNOTEMPTY",
    "LESSTHAN",
    "LIKE",
    "LT_",
    "MORETHAN",
    "NOT IN",
    "NOT LIKE",
    "NOTLIKE",
    "NOTON",
    "NSAMEAS",
    "ON",
    "RELATIVE",
    "SAMEAS",
    "STARTSWITH",
];
/// What may stand before it, the longer first.
const JOINS: [&str; 5] = ["ORDERBYDESC", "ORDERBY", "GROUPBY", "NQ", "OR"];

/// Fails with a condition that is not a field and an operator.
pub(super) fn fields(query: &str) -> Result<Vec<String>, String> {
    let (mut fields, mut is_of_related_list) = (Vec::new(), false);
    // Two carets stand for one within a value.
    for term in query.replace("^^", "-").split('^').filter(|term| !matches!(*term, "" | "EQ")) {
        is_of_related_list |= term.starts_with("RLQUERY");
        if is_of_related_list || term.starts_with("123TEXT") {
            is_of_related_list &= term != "ENDRLQUERY";
            continue;
        }
        let join = JOINS.into_iter().find(|join| term.starts_with(join)).unwrap_or_default();
        let condition = term[join.len()..].trim_start();
        let is_in_name =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '_' | '.');
        let rest = condition.trim_start_matches(is_in_name);
        let field = &condition[..condition.len() - rest.len()];
        let has_operator = OPERATORS.iter().any(|operator| rest.trim_start().starts_with(operator));
        if field.is_empty() || !(has_operator || join.contains("BY")) {
            return Err(term.into());
        }
        fields.push(field.into());
    }
    Ok(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_is_found_and_a_condition_that_is_none_is_named() {
        let query = "active=true^ORnameSTARTSWITHa^^b^NQscope.name!=x^RLQUERYt.f,>=1^g=1^ENDRLQUERY^ORDERBYDESCu_rank^EQ";
        assert_eq!(fields(query).unwrap(), ["active", "name", "scope.name", "u_rank"]);
        for term in ["active", "Active=true", "nameSTARTWITHa", "name like a"] {
            assert_eq!(fields(&format!("a=1^{term}")), Err(term.into()));
        }
    }
}
