//! Turns componentize-py's output into a component that starts quickly.
//!
//! That output is a dozen dynamically linked modules, and wasmtime takes a millisecond to connect them and fill their
//! shared table, for every instance. Here they are connected once, into one module. Its memory is left out and
//! imported, so that one compiled copy serves any number of memory images.

mod graph;
mod merge;

use std::error::Error;

use wasm_encoder::reencode::{ReencodeComponent, RoundtripReencoder};
use wasm_encoder::{
    Alias, CanonicalFunctionSection, CanonicalOption, Component, ComponentAliasSection, ComponentImportSection,
    ComponentTypeRef, CoreTypeSection, EntityType, ExportKind, InstanceSection, ModuleArg, ModuleSection, ModuleType,
    RawSection,
};
use wasmparser::CanonicalFunction;

use graph::{Graph, Piece};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Linked {
    /// It imports a core module `image`, which exports `memory`.
    pub component: Vec<u8>,
    /// What that memory must hold.
    pub memory: Vec<u8>,
}

pub(crate) fn link(wasm: &[u8]) -> Fallible<Linked> {
    let graph = Graph::read(wasm)?;
    let (mut component, mut exported) = (Component::new(), None);
    for piece in &graph.pieces {
        match piece {
            Piece::Section { id, data } => component.section(&RawSection { id: *id, data }),
            Piece::Alias(alias) => {
                let alias = RoundtripReencoder.component_alias(alias.clone())?;
                component.section(ComponentAliasSection::new().alias(alias))
            }
            // Whatever a guest imports is in scope before its first export.
            Piece::Lift { function, type_index, options } => {
                let index_of = match &exported {
                    Some(index_of) => index_of,
                    None => exported.insert(instantiate(&graph, &mut component)?),
                };
                let options = translate(options, index_of)?;
                component.section(CanonicalFunctionSection::new().lift(index_of(*function), *type_index, options))
            }
        };
    }
    Ok(Linked { component: component.finish(), memory: graph.memory })
}

/// Adds all the core items, and returns where an exported function now is among them.
///
/// Host functions need the guest's allocator, which needs them in turn. A small module stands in for it at first.
fn instantiate(graph: &Graph, component: &mut Component) -> Fallible<impl Fn(u32) -> u32 + use<>> {
    const IMAGE: u32 = 0;
    const STAND_IN: u32 = 1;
    const HOST: u32 = 2;
    const GUEST: u32 = 3;
    let merged = merge::merge(graph)?;
    let alias = |component: &mut Component, instance, kind, name: &str| {
        component.section(ComponentAliasSection::new().alias(Alias::CoreInstanceExport { instance, kind, name }));
    };

    let mut types = CoreTypeSection::new();
    types.ty().module(ModuleType::new().export("memory", EntityType::Memory(merge::MEMORY)));
    component.section(&types);
    component.section(ComponentImportSection::new().import("image", ComponentTypeRef::Module(0)));
    component.section(&ModuleSection(&merge::stand_in(count(&merged.allocators))));
    component.section(&ModuleSection(&merged.module));
    let nothing = || std::iter::empty::<(&str, ModuleArg)>();
    component.section(InstanceSection::new().instantiate(0, nothing()).instantiate(1, nothing()));
    alias(component, IMAGE, ExportKind::Memory, "memory");
    alias(component, STAND_IN, ExportKind::Table, "table");
    for index in 0..merged.allocators.len() {
        alias(component, STAND_IN, ExportKind::Func, &index.to_string());
    }

    let mut host = vec![("memory".to_owned(), ExportKind::Memory, 0), ("table".to_owned(), ExportKind::Table, 0)];
    let mut lowered = CanonicalFunctionSection::new();
    for (index, (function, canon)) in (count(&merged.allocators)..).zip(&merged.imports) {
        match canon {
            CanonicalFunction::Lower { func_index, options } => {
                lowered.lower(*func_index, translate(options, |allocator| position(&merged.allocators, allocator))?)
            }
            CanonicalFunction::ResourceDrop { resource } => lowered.resource_drop(*resource),
            other => return Err(format!("it uses {other:?}").into()),
        };
        host.push((function.to_string(), ExportKind::Func, index));
    }
    component.section(&lowered);
    component.section(InstanceSection::new().export_items(host).instantiate(2, [("host", ModuleArg::Instance(HOST))]));

    for function in &merged.exports {
        alias(component, GUEST, ExportKind::Func, &function.to_string());
    }
    let first = count(&merged.allocators) + count(&merged.imports);
    Ok(move |function| first + position(&merged.exports, function))
}

fn translate(options: &[wasmparser::CanonicalOption], index_of: impl Fn(u32) -> u32) -> Fallible<Vec<CanonicalOption>> {
    let one = |option: &wasmparser::CanonicalOption| {
        Ok(match RoundtripReencoder.canonical_option(*option)? {
            CanonicalOption::Memory(_) => CanonicalOption::Memory(0),
            CanonicalOption::Realloc(function) => CanonicalOption::Realloc(index_of(function)),
            CanonicalOption::PostReturn(function) => CanonicalOption::PostReturn(index_of(function)),
            other => other,
        })
    };
    options.iter().map(one).collect()
}

fn position(functions: &[u32], function: u32) -> u32 {
    count(&functions[..functions.iter().position(|other| *other == function).expect("the merge kept it")])
}

fn count<T>(items: &[T]) -> u32 {
    items.len().try_into().expect("WebAssembly counts in 32 bits")
}
