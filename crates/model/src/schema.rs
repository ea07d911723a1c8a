//! JSON Schemas from untrusted authors, checked against values from untrusted callers.

mod cost;
mod fields;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::{Map, Value};

pub use fields::{Field, fields};

use crate::text::excerpt;
use crate::{Code, Error, Result};

/// Work that is done in well under a millisecond.
const QUICK_STEPS: u64 = 5_000;
/// Enough for the largest input, several times over.
const MAX_STEPS: u64 = 8_000_000;
const MAX_PATTERNS: usize = 100;
const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_PROBLEMS: usize = 8;

/// A compiled schema for a JSON object.
pub struct Schema {
    source: Value,
    validator: Validator,
}

impl Schema {
    /// Fails with `invalid_skill` unless `source` is a self-contained schema of type `object`.
    pub fn compile(source: &Value) -> Result<Self> {
        let invalid = |problem: &str, hint: &str| Error::new(Code::InvalidSkill, excerpt(problem, 300), hint);
        if source.get("type").and_then(Value::as_str) != Some("object") {
            return Err(invalid(
                "the schema must have \"type\": \"object\"",
                "Put the values in an object; in Rust, that is a struct with named fields.",
            ));
        }
        if cost::count_patterns(source) > MAX_PATTERNS {
            return Err(invalid(&format!("the schema has more than {MAX_PATTERNS} patterns"), "Use fewer."));
        }
        cost::check_references(source).map_err(|problem| {
            invalid(&problem, "Keep shared parts under `$defs`, and refer to them like \"#/$defs/name\".")
        })?;
        if cost::steps(source, &Value::Object(Map::new()), MAX_STEPS).is_none() {
            return Err(invalid("the schema refers to itself too often to be checked", "Simplify its `$ref`s."));
        }
        let validator = jsonschema::options()
            .offline()
            .with_pattern_options(PatternOptions::regex().size_limit(MAX_PATTERN_BYTES))
            .build(source)
            .map_err(|cause| {
                invalid(
                    &format!("the schema is not valid at `{}`: {cause}", cause.instance_path()),
                    "Follow JSON Schema 2020-12. Patterns cannot use look-around or back-references.",
                )
            })?;
        Ok(Self { source: source.clone(), validator })
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    /// What is wrong with `value`, field by field; empty if it fits. No value is ever quoted,
    /// since it may be secret or huge.
    pub fn problems(&self, value: &Value) -> Vec<String> {
        self.problems_if_quick(value).unwrap_or_else(|| match cost::steps(&self.source, value, MAX_STEPS) {
            // A large value can be wrong in a million places, so only the first is found.
            Some(_) => self.validator.validate(value).err().iter().map(describe).collect(),
            None => vec!["it is too large or too deeply nested to check against this schema".to_owned()],
        })
    }

    /// [`Schema::problems`], or `None` if finding them could hold up the thread.
    pub fn problems_if_quick(&self, value: &Value) -> Option<Vec<String>> {
        cost::steps(&self.source, value, QUICK_STEPS)?;
        if self.validator.is_valid(value) {
            return Some(Vec::new());
        }
        Some(self.validator.iter_errors(value).take(MAX_PROBLEMS).map(|error| describe(&error)).collect())
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let member = |name: &str| if path.is_empty() { format!("`{name}`") } else { format!("`{path}.{name}`") };
    let problem = match error.kind() {
        ValidationErrorKind::Required { property } => {
            format!("{} is required", member(property.as_str().unwrap_or_default()))
        }
        ValidationErrorKind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
            format!("{} is not a known field", member(&unexpected[0]))
        }
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }
            if !context.is_empty() =>
        {
            describe_choices(error, context)
        }
        ValidationErrorKind::Enum { options } => format!("`{path}` must be one of {options}"),
        ValidationErrorKind::Constant { expected_value } => format!("`{path}` must be {expected_value}"),
        _ if path.is_empty() => error.masked_with("it").to_string(),
        _ => error.masked_with(format!("`{path}`")).to_string(),
    };
    excerpt(&problem, 400).into_owned()
}

/// The faults of the choices that were probably meant: those of the right type, and with the right tag.
fn describe_choices(whole: &ValidationError<'_>, choices: &[Vec<ValidationError<'_>>]) -> String {
    let rules_out = |fault: &&ValidationError<'_>| match fault.kind() {
        ValidationErrorKind::Constant { .. } => true,
        ValidationErrorKind::Type { .. } | ValidationErrorKind::Enum { .. } => {
            fault.instance_path() == whole.instance_path()
        }
        _ => false,
    };
    let meant = choices.iter().filter(|faults| !faults.iter().any(|fault| rules_out(&fault)));
    let mut problems: Vec<String> = meant.filter_map(|faults| faults.first()).map(describe).collect();
    if problems.is_empty() {
        problems = choices.iter().filter_map(|faults| faults.iter().find(rules_out)).map(describe).collect();
    }
    problems.dedup();
    problems.join(", or ")
}

/// Calls `visit` on `schema` and on every schema written inside it, parents first.
pub fn for_each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions", Value::Object(map)) => {
                map.values_mut().for_each(|member| for_each_subschema(member, visit));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(list)) => {
                for member in list {
                    for_each_subschema(member, visit);
                }
            }
            ("items" | "contains" | "additionalProperties" | "propertyNames" | "not" | "if" | "then" | "else", one) => {
                for_each_subschema(one, visit);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_field(field: &Value) -> Result<Schema> {
        Schema::compile(&json!({"type": "object", "properties": {"x": field}}))
    }

    #[test]
    fn problems_name_the_field_and_never_the_value() {
        let schema = Schema::compile(&json!({
            "type": "object",
            "required": ["text"],
            "properties": {"user": {"properties": {"age": {"type": "integer"}}}},
        }))
        .unwrap();
        let mut problems = schema.problems(&json!({"user": {"age": "hunter2"}}));
        problems.sort();
        assert_eq!(problems, ["`text` is required", "`user.age` is not of type \"integer\""]);
    }

    #[test]
    fn inside_a_choice_the_field_of_the_one_meant_is_named() {
        let choice = |op: &str, field: &str| json!({"properties": {"op": {"const": op}, field: {"type": "integer"}}, "required": ["op", field]});
        let schema =
            Schema::compile(&json!({"type": "object", "oneOf": [choice("add", "a"), choice("neg", "b")]})).unwrap();
        assert_eq!(schema.problems(&json!({"op": "neg"})), ["`b` is required"]);
        assert_eq!(schema.problems(&json!({"op": "add", "a": "x"})), ["`a` is not of type \"integer\""]);
        assert_eq!(schema.problems(&json!({"op": "mul"})), ["`op` must be \"add\", or `op` must be \"neg\""]);
    }

    #[test]
    fn objects_are_equal_in_any_key_order() {
        let schema = with_field(&json!({"const": {"a": 1, "b": 2}})).unwrap();
        assert!(schema.problems(&json!({"x": {"b": 2, "a": 1}})).is_empty());
    }

    #[test]
    fn a_schema_cannot_reach_outside_itself() {
        for target in ["file:///etc/hostname", "http://schemas.invalid/a.json", "#/$defs/missing"] {
            let error = with_field(&json!({"$ref": target})).err().unwrap();
            assert!(error.message.contains(target), "{error}");
        }
    }

    #[test]
    fn a_schema_that_loops_or_explodes_is_refused() {
        assert!(Schema::compile(&json!({"type": "object", "allOf": [{"$ref": "#"}]})).is_err());
        let mut bomb = json!({"type": "object", "$ref": "#/$defs/0", "$defs": {"40": {}}});
        for level in 0..40 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            bomb["$defs"][level.to_string()] = json!({"allOf": [next, next]});
        }
        assert!(Schema::compile(&bomb).is_err());
    }

    #[test]
    fn a_recursive_schema_works_until_a_value_makes_it_explode() {
        let nested = |depth| (0..depth).fold(json!({}), |inner, _| json!({"x": inner}));
        let tree = with_field(&json!({"$ref": "#"})).unwrap();
        assert!(tree.problems(&nested(100)).is_empty());

        let doubling = with_field(&json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}]})).unwrap();
        assert!(doubling.problems(&nested(5)).is_empty());
        assert!(doubling.problems(&nested(60))[0].contains("too deeply nested"));
    }

    #[test]
    fn a_large_value_is_checked_but_not_quickly() {
        let schema = with_field(&json!({"items": {"type": "integer"}})).unwrap();
        let mut value = json!({"x": vec![1; 100_000]});
        assert_eq!(schema.problems_if_quick(&value), None);
        assert!(schema.problems(&value).is_empty());
        value["x"][99_999] = json!("no");
        assert_eq!(schema.problems(&value), ["`x.99999` is not of type \"integer\""]);
    }
}
