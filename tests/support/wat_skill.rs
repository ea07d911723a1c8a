//! Skills in WebAssembly text, for shapes that the SDK would never produce.

use std::fmt::Write;

use serde_json::{Value, json};

/// By default, a valid skill named `echo` that returns its input.
pub struct WatSkill {
    pub definition: String,
    pub wit_version: &'static str,
    /// More imports of the component.
    pub imports: &'static str,
    /// More fields of the core module.
    pub fields: &'static str,
    /// Instructions to run first. `(call $get_config (i32.const 64))` calls the host.
    pub in_definition: &'static str,
    pub in_execute: &'static str,
}

impl Default for WatSkill {
    fn default() -> Self {
        Self {
            definition: json!({"name": "echo", "description": "Echoes.", "input_schema": {"type": "object"}})
                .to_string(),
            wit_version: "0.1.0",
            imports: "",
            fields: "",
            in_definition: "",
            in_execute: "",
        }
    }
}

impl WatSkill {
    /// The default skill, with one key of its definition set.
    pub fn defining(key: &str, value: Value) -> Self {
        let mut definition: Value = serde_json::from_str(&Self::default().definition).unwrap();
        definition[key] = value;
        Self { definition: definition.to_string(), ..Self::default() }
    }

    pub fn wasm(&self) -> Vec<u8> {
        let Self { definition, wit_version, imports, fields, in_definition, in_execute } = self;
        let length = definition.len();
        let data = definition.bytes().fold(String::new(), |mut data, byte| {
            write!(data, "\\{byte:02x}").unwrap();
            data
        });
        let error = r#"(record (field "code" string) (field "message" string) (field "hint" (option string)))"#;
        let text = format!(
            r#"(component
              (import "skillbox:skill/config@{wit_version}" (instance $config
                (type $record {error})
                (export "error" (type $error (eq $record)))
                (export "get-all" (func (result (result string (error $error)))))))
              {imports}
              (core module $heap
                (memory (export "memory") 2)
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 65536)))
              (core instance $heap (instantiate $heap))
              (alias core export $heap "memory" (core memory $memory))
              (alias core export $heap "realloc" (core func $realloc))
              (core func $get_config (canon lower (func $config "get-all") (memory $memory) (realloc $realloc)))
              (core module $main
                (import "heap" "memory" (memory 2))
                (import "host" "get_config" (func $get_config (param i32)))
                {fields}
                (data (i32.const 1024) "{data}")
                (func (export "definition") (result i32)
                  {in_definition}
                  (i32.store (i32.const 0) (i32.const 1024))
                  (i32.store (i32.const 4) (i32.const {length}))
                  (i32.const 0))
                (func (export "execute") (param i32 i32) (result i32)
                  {in_execute}
                  (i32.store (i32.const 20) (local.get 0))
                  (i32.store (i32.const 24) (local.get 1))
                  (i32.const 16)))
              (core instance $main (instantiate $main
                (with "heap" (instance $heap))
                (with "host" (instance (export "get_config" (func $get_config))))))
              (type $error {error})
              (func $definition (result string) (canon lift (core func $main "definition") (memory $memory)))
              (func $execute (param "input" string) (result (result string (error $error)))
                (canon lift (core func $main "execute") (memory $memory) (realloc $realloc)))
              (instance $guest
                (export "error" (type $error))
                (export "definition" (func $definition))
                (export "execute" (func $execute)))
              (export "skillbox:skill/guest@{wit_version}" (instance $guest)))"#
        );
        wat::parse_str(text).unwrap()
    }
}
