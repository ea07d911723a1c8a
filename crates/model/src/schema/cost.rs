//! An upper estimate of the work that checking a value takes.
//!
//! The validator runs on the host, without fuel, and cannot be interrupted. A few `$ref`s can make
//! it take for ever, so the same walk is made here first, with a budget and no short cuts.

use serde_json::{Map, Value};

/// Keeps this walk, and so the validator's, within a thread's stack.
const MAX_DEPTH: u32 = 300;

/// The steps that checking `value` may take, or `None` if that is more than `budget`.
pub(super) fn steps(schema: &Value, value: &Value, budget: u64) -> Option<u64> {
    let mut walk = Walk { root: schema, left: budget };
    walk.visit(schema, value, Place { depth: 0, passes: 1 })?;
    Some(budget - walk.left)
}

/// Refuses references that this walk could not follow exactly as the validator does.
pub(super) fn check_references(root: &Value) -> Result<(), String> {
    let is_draft_4 = root["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
    for (index, object) in objects(root).into_iter().enumerate() {
        for (keyword, text) in object.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))) {
            let moves_the_base = index > 0 && (keyword == "$id" || (keyword == "id" && is_draft_4));
            if moves_the_base || matches!(keyword, "$dynamicRef" | "$recursiveRef") {
                return Err(format!("`{keyword}` is not supported inside a schema"));
            }
            if keyword == "$ref" && resolve(root, text).is_none() {
                return Err(format!("the reference `{text}` does not point into the schema"));
            }
        }
    }
    Ok(())
}

pub(super) fn count_patterns(root: &Value) -> usize {
    let in_one = |object: &Map<String, Value>| {
        usize::from(object.get("pattern").is_some_and(Value::is_string))
            + object.get("patternProperties").map_or(0, |patterns| members(patterns).count())
    };
    objects(root).into_iter().map(in_one).sum()
}

/// Every object in a document, the root first. A `$ref` can make a schema of any of them.
fn objects(root: &Value) -> Vec<&Map<String, Value>> {
    let (mut found, mut pending) = (Vec::new(), vec![root]);
    while let Some(value) = pending.pop() {
        found.extend(value.as_object());
        pending.extend(members(value).map(|(_, member)| member).chain(elements(value)));
    }
    found
}

fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(reference.strip_prefix('#').filter(|pointer| !pointer.contains('%'))?)
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[derive(Clone, Copy)]
struct Place {
    depth: u32,
    /// How often the validator may come here: `unevaluated*` goes over its siblings again.
    passes: u64,
}

struct Walk<'a> {
    root: &'a Value,
    left: u64,
}

impl Walk<'_> {
    fn spend(&mut self, steps: usize, place: Place) -> Option<()> {
        self.left = self.left.checked_sub((steps as u64).checked_mul(place.passes)?)?;
        Some(())
    }

    fn visit(&mut self, schema: &Value, value: &Value, mut place: Place) -> Option<()> {
        place.depth = Some(place.depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        self.spend(1, place)?;
        if members(schema).any(|(keyword, _)| keyword.starts_with("unevaluated")) {
            place.passes = place.passes.checked_mul(3)?;
        }
        members(schema).try_for_each(|(keyword, argument)| self.apply(schema, keyword, argument, value, place))
    }

    fn apply(&mut self, schema: &Value, keyword: &str, argument: &Value, value: &Value, place: Place) -> Option<()> {
        let length = value.as_str().map_or(0, str::len);
        match keyword {
            "$ref" => self.visit(resolve(self.root, argument.as_str()?)?, value, place),
            "not" | "if" | "then" | "else" => self.visit(argument, value, place),
            "allOf" | "anyOf" | "oneOf" => elements(argument).iter().try_for_each(|one| self.visit(one, value, place)),
            "dependentSchemas" | "dependencies" => {
                members(argument).try_for_each(|(_, one)| self.visit(one, value, place))
            }
            "properties" => members(value).try_for_each(|(name, member)| match argument.get(name) {
                Some(one) => self.visit(one, member, place),
                None => self.spend(1, place),
            }),
            "additionalProperties" | "unevaluatedProperties" => members(value)
                .filter(|(name, _)| schema["properties"].get(name).is_none())
                .try_for_each(|(_, member)| self.visit(argument, member, place)),
            "patternProperties" => members(argument).try_for_each(|(_, one)| {
                members(value).try_for_each(|(name, member)| {
                    self.spend(name.len(), place)?;
                    self.visit(one, member, place)
                })
            }),
            "propertyNames" => {
                members(value).try_for_each(|(name, _)| self.visit(argument, &name.as_str().into(), place))
            }
            "items" | "prefixItems" if argument.is_array() => {
                elements(argument).iter().zip(elements(value)).try_for_each(|(one, item)| self.visit(one, item, place))
            }
            "items" | "contains" | "additionalItems" | "unevaluatedItems" => {
                elements(value).iter().try_for_each(|item| self.visit(argument, item, place))
            }
            "enum" | "required" => self.spend(elements(argument).len() / 8, place),
            "uniqueItems" => self.spend(elements(value).len(), place),
            "pattern" | "format" => self.spend(length, place),
            "minLength" | "maxLength" => self.spend(length / 256, place),
            _ => Some(()),
        }
    }
}
