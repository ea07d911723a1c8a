//! Writes a [`Graph`] as one module, without the code that nothing reaches.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{
    CodeSection, ConstExpr, ElementSection, Elements, EntityType, ExportKind, ExportSection, Function, FunctionSection,
    GlobalSection, GlobalType, ImportSection, Instruction, MemArg, MemoryType, Module, RefType, TableSection,
    TableType, TypeSection, ValType,
};
use wasmparser::{CanonicalFunction, CanonicalOption, Operator};

use super::graph::{Graph, Piece, Scope, Source};
use super::{Fallible, count};

pub(super) const MEMORY: MemoryType =
    MemoryType { minimum: 0, maximum: None, memory64: false, shared: false, page_size_log2: None };

/// These make libc and the WASI adapter forget their handles, which mean nothing to the next instance.
const RESETS: [&str; 2] = ["reset_adapter_state", "__wasilibc_reset_preopens"];

/// Functions are given by their numbers in the graph, and the module imports and exports them under those.
pub(super) struct Merged {
    pub(super) module: Module,
    pub(super) imports: Vec<(u32, CanonicalFunction)>,
    pub(super) exports: Vec<u32>,
    /// The module puts these into the table of the [`stand_in`].
    pub(super) allocators: Vec<u32>,
}

pub(super) fn merge(graph: &Graph) -> Fallible<Merged> {
    let named = |name: &str| graph.named.get(name).copied().ok_or_else(|| format!("it has no function `{name}`"));
    let (resets, image, after_image) =
        ([named(RESETS[0])?, named(RESETS[1])?], named("memory-image")?, named("cabi_post_memory-image")?);
    let (exports, allocators) = entry_points(graph);
    let in_tables = graph.tables.iter().flatten().flatten();
    let (reached, changed) = reach(graph, exports.iter().chain(&allocators).chain(&resets).chain(in_tables))?;

    let source = |function: &u32| &graph.functions[*function as usize].source;
    let (imported, defined): (Vec<u32>, Vec<u32>) =
        reached.into_iter().partition(|function| matches!(source(function), Source::Host(_)));
    let index: HashMap<u32, u32> = imported.iter().chain(&defined).copied().zip(0..).collect();

    let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
    for ty in &graph.types {
        types.ty().func_type(&RoundtripReencoder.func_type(ty.clone())?);
    }
    imports.import("host", "memory", MEMORY).import("host", "table", table_of(allocators.len()));
    for function in &imported {
        imports.import("host", &function.to_string(), EntityType::Function(graph.functions[*function as usize].ty));
    }

    let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
    for function in &defined {
        functions.function(graph.functions[*function as usize].ty);
        match source(function) {
            _ if *function == image => drop(code.function(&memory_image(resets.map(|reset| index[&reset])))),
            _ if *function == after_image => drop(code.function(Function::new([]).instruction(&Instruction::End))),
            Source::Module { scope, body } => {
                let mut renumbering =
                    Renumbering { graph, scope: &graph.scopes[*scope], index: &index, changed: &changed };
                renumbering.parse_function_body(&mut code, body.clone())?;
            }
            Source::Host(_) => unreachable!("those are imported"),
        }
    }

    let (mut globals, mut exported) = (GlobalSection::new(), ExportSection::new());
    for global in &changed {
        let ty = GlobalType { val_type: ValType::I32, mutable: true, shared: false };
        globals.global(ty, &ConstExpr::i32_const(graph.globals[*global as usize]));
    }
    for function in &exports {
        exported.export(&function.to_string(), ExportKind::Func, index[function]);
    }
    let (tables, elements) = tables(graph, &allocators, &index);

    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&tables).section(&globals);
    module.section(&exported).section(&elements).section(&code);
    let canon =
        |function| if let Source::Host(canon) = source(&function) { Some((function, canon.clone())) } else { None };
    Ok(Merged { module, imports: imported.into_iter().filter_map(canon).collect(), exports, allocators })
}

/// The functions that the component's exports use, and the allocators that its imports do.
fn entry_points(graph: &Graph) -> (Vec<u32>, Vec<u32>) {
    let function_in = |option: &CanonicalOption| match option {
        CanonicalOption::Realloc(function) | CanonicalOption::PostReturn(function) => Some(*function),
        _ => None,
    };
    let (mut exports, mut allocators) = (BTreeSet::new(), BTreeSet::new());
    for piece in &graph.pieces {
        if let Piece::Lift { function, options, .. } = piece {
            exports.extend(options.iter().filter_map(function_in).chain([*function]));
        }
    }
    for function in &graph.functions {
        if let Source::Host(CanonicalFunction::Lower { options, .. }) = &function.source {
            allocators.extend(options.iter().filter_map(function_in));
        }
    }
    (Vec::from_iter(exports), Vec::from_iter(allocators))
}

/// The functions that can run, and the globals that they set. Every other global is a constant.
fn reach<'a>(graph: &Graph, roots: impl Iterator<Item = &'a u32>) -> Fallible<(BTreeSet<u32>, Vec<u32>)> {
    let (mut pending, mut reached, mut changed) =
        (roots.copied().collect::<Vec<_>>(), BTreeSet::new(), BTreeSet::new());
    while let Some(function) = pending.pop() {
        if reached.insert(function)
            && let Source::Module { scope, body } = &graph.functions[function as usize].source
        {
            let scope = &graph.scopes[*scope];
            for operator in body.get_operators_reader()? {
                match operator? {
                    Operator::Call { function_index } | Operator::ReturnCall { function_index } => {
                        pending.push(scope.functions[function_index as usize]);
                    }
                    Operator::GlobalSet { global_index } => drop(changed.insert(scope.globals[global_index as usize])),
                    // A memory image would not hold what these did.
                    Operator::RefFunc { .. } | Operator::TableSet { .. } | Operator::TableGrow { .. } => {
                        return Err("it changes a table at run time".into());
                    }
                    _ => {}
                }
            }
        }
    }
    Ok((reached, Vec::from_iter(changed)))
}

/// Wasmtime fills a module's own tables lazily, as far as their segments come before any of an imported table.
fn tables(graph: &Graph, allocators: &[u32], index: &HashMap<u32, u32>) -> (TableSection, ElementSection) {
    let (mut tables, mut elements) = (TableSection::new(), ElementSection::new());
    let mut fill = |table, start: u32, functions: Vec<u32>| {
        elements.active(Some(table), &ConstExpr::i32_const(start.cast_signed()), Elements::Functions(functions.into()));
    };
    for (number, table) in (1..).zip(&graph.tables) {
        tables.table(table_of(table.len()));
        let mut start = 0;
        for run in table.split(Option::is_none) {
            fill(number, start, run.iter().flatten().map(|function| index[function]).collect());
            start += count(run) + 1;
        }
    }
    fill(0, 0, allocators.iter().map(|function| index[function]).collect());
    (tables, elements)
}

/// Returns the whole memory as a list, whose place and length it writes to the bottom of the unused stack.
fn memory_image(resets: [u32; 2]) -> Function {
    let word = |offset| MemArg { offset, align: 2, memory_index: 0 };
    let mut function = Function::new([]);
    let mut code = function.instructions();
    code.call(resets[0]).call(resets[1]);
    code.i32_const(8).i32_const(0).i32_store(word(0));
    code.i32_const(8).memory_size(0).i32_const(16).i32_shl().i32_store(word(4));
    code.i32_const(8).end();
    function
}

/// A module whose functions `0`, `1`, ... each pass their call on to the allocator at that place in its `table`.
pub(super) fn stand_in(allocators: u32) -> Module {
    let (mut types, mut functions, mut tables) = (TypeSection::new(), FunctionSection::new(), TableSection::new());
    let (mut exports, mut code) = (ExportSection::new(), CodeSection::new());
    types.ty().function([ValType::I32; 4], [ValType::I32]);
    tables.table(table_of(allocators as usize));
    exports.export("table", ExportKind::Table, 0);
    for index in 0..allocators {
        let mut function = Function::new([]);
        let mut body = function.instructions();
        body.local_get(0)
            .local_get(1)
            .local_get(2)
            .local_get(3)
            .i32_const(index.cast_signed())
            .call_indirect(0, 0)
            .end();
        functions.function(0);
        exports.export(&index.to_string(), ExportKind::Func, index);
        code.function(&function);
    }
    let mut module = Module::new();
    module.section(&types).section(&functions).section(&tables).section(&exports).section(&code);
    module
}

fn table_of(size: usize) -> TableType {
    let size = size as u64;
    TableType { element_type: RefType::FUNCREF, table64: false, minimum: size, maximum: Some(size), shared: false }
}

struct Renumbering<'a> {
    graph: &'a Graph<'a>,
    scope: &'a Scope,
    index: &'a HashMap<u32, u32>,
    changed: &'a [u32],
}

impl Reencode for Renumbering<'_> {
    type Error = Infallible;

    fn type_index(&mut self, ty: u32) -> Result<u32, reencode::Error> {
        Ok(self.scope.first_type + ty)
    }

    fn function_index(&mut self, function: u32) -> Result<u32, reencode::Error> {
        Ok(self.index[&self.scope.functions[function as usize]])
    }

    fn global_index(&mut self, global: u32) -> Result<u32, reencode::Error> {
        Ok(super::position(self.changed, self.scope.globals[global as usize]))
    }

    /// The imported table comes first.
    fn table_index(&mut self, table: u32) -> Result<u32, reencode::Error> {
        Ok(self.scope.tables[table as usize] + 1)
    }

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Result<Instruction<'a>, reencode::Error> {
        if let Operator::GlobalGet { global_index } = operator
            && let global = self.scope.globals[global_index as usize]
            && !self.changed.contains(&global)
        {
            return Ok(Instruction::I32Const(self.graph.globals[global as usize]));
        }
        reencode::utils::instruction(self, operator)
    }
}
