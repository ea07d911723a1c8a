//! A component's core modules as they are once instantiated: every import resolved, every table filled.

use std::collections::HashMap;

use wasmparser::{
    CanonicalFunction, CanonicalOption, Chunk, ComponentAlias, ConstExpr, DataKind, ElementItems, ElementKind,
    ExternalKind, FuncType, FunctionBody, Instance, Operator, Parser, Payload, TypeRef, ValType,
};

use super::{Fallible, count};

const PAGE: usize = 64 << 10;

/// Functions, globals and tables are numbered across all the modules.
#[derive(Default)]
pub(super) struct Graph<'a> {
    /// All of the component that is not core WebAssembly, in order.
    pub(super) pieces: Vec<Piece<'a>>,
    pub(super) types: Vec<FuncType>,
    pub(super) functions: Vec<Function<'a>>,
    /// Each one's value. They are all `i32`s.
    pub(super) globals: Vec<i32>,
    pub(super) tables: Vec<Vec<Option<u32>>>,
    pub(super) memory: Vec<u8>,
    pub(super) scopes: Vec<Scope>,
    /// The functions that modules export, by name.
    pub(super) named: HashMap<&'a str, u32>,
}

pub(super) enum Piece<'a> {
    Section { id: u8, data: &'a [u8] },
    Alias(ComponentAlias<'a>),
    Lift { function: u32, type_index: u32, options: Box<[CanonicalOption]> },
}

pub(super) struct Function<'a> {
    /// That of a host function is known once a module has imported it.
    pub(super) ty: u32,
    pub(super) source: Source<'a>,
}

pub(super) enum Source<'a> {
    Host(CanonicalFunction),
    Module { scope: usize, body: FunctionBody<'a> },
}

/// What the indexes of one module, or of the component, stand for.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) first_type: u32,
    pub(super) functions: Vec<u32>,
    pub(super) globals: Vec<u32>,
    pub(super) tables: Vec<u32>,
}

type Exports<'a> = HashMap<&'a str, u32>;

impl Scope {
    /// There is one memory, so it needs no index.
    fn space(&mut self, kind: ExternalKind) -> Option<&mut Vec<u32>> {
        match kind {
            ExternalKind::Func | ExternalKind::FuncExact => Some(&mut self.functions),
            ExternalKind::Global => Some(&mut self.globals),
            ExternalKind::Table => Some(&mut self.tables),
            ExternalKind::Memory | ExternalKind::Tag => None,
        }
    }

    fn add(&mut self, kind: ExternalKind, item: u32) {
        self.space(kind).into_iter().for_each(|space| space.push(item));
    }

    fn export<'a>(&mut self, export: wasmparser::Export<'a>) -> (&'a str, u32) {
        (export.name, self.space(export.kind).map_or(0, |space| space[export.index as usize]))
    }

    fn resolve(&self, options: &mut [CanonicalOption]) {
        for option in options {
            if let CanonicalOption::Realloc(index) | CanonicalOption::PostReturn(index) = option {
                *index = self.functions[*index as usize];
            }
        }
    }
}

impl<'a> Graph<'a> {
    pub(super) fn read(wasm: &'a [u8]) -> Fallible<Self> {
        let (mut graph, mut scope) = (Self::default(), Scope::default());
        let (mut modules, mut instances) = (Vec::new(), Vec::<Exports>::new());
        let (mut parser, mut offset) = (Parser::new(0), 0);
        loop {
            let Chunk::Parsed { payload, consumed } = parser.parse(&wasm[offset..], true)? else {
                return Err("it is cut short".into());
            };
            offset += consumed;
            let section = payload.as_section().map(|(id, range)| Piece::Section { id, data: &wasm[range] });
            match payload {
                Payload::End(_) => return Ok(graph),
                Payload::Version { .. } | Payload::CustomSection(_) => {}
                Payload::ModuleSection { unchecked_range, .. } => {
                    offset = unchecked_range.end;
                    modules.push(&wasm[unchecked_range]);
                }
                Payload::ComponentSection { unchecked_range, .. } => {
                    offset = unchecked_range.end;
                    graph.pieces.extend(section);
                }
                Payload::InstanceSection(reader) => {
                    for instance in reader {
                        instances.push(match instance? {
                            Instance::FromExports(exports) => exports.iter().map(|one| scope.export(*one)).collect(),
                            Instance::Instantiate { module_index, args } => {
                                let given = args.iter().map(|one| (one.name, &instances[one.index as usize]));
                                graph.instantiate(modules[module_index as usize], &given.collect())?
                            }
                        });
                    }
                }
                Payload::ComponentAliasSection(reader) => {
                    for alias in reader {
                        match alias? {
                            ComponentAlias::CoreInstanceExport { kind, instance_index, name } => {
                                scope.add(kind, instances[instance_index as usize][name]);
                            }
                            other => graph.pieces.push(Piece::Alias(other)),
                        }
                    }
                }
                Payload::ComponentCanonicalSection(reader) => {
                    reader.into_iter().try_for_each(|canon| canon.map(|canon| graph.add_canon(canon, &mut scope)))?;
                }
                _ => graph.pieces.extend(section),
            }
        }
    }

    fn add_canon(&mut self, mut canon: CanonicalFunction, scope: &mut Scope) {
        if let CanonicalFunction::Lower { options, .. } | CanonicalFunction::Lift { options, .. } = &mut canon {
            scope.resolve(options);
        }
        if let CanonicalFunction::Lift { core_func_index, type_index, options } = canon {
            self.pieces.push(Piece::Lift { function: scope.functions[core_func_index as usize], type_index, options });
        } else {
            scope.functions.push(count(&self.functions));
            self.functions.push(Function { ty: 0, source: Source::Host(canon) });
        }
    }

    fn instantiate(&mut self, module: &'a [u8], given: &HashMap<&str, &Exports>) -> Fallible<Exports<'a>> {
        let mut scope = Scope { first_type: count(&self.types), ..Scope::default() };
        let (mut exports, mut types) = (Exports::new(), Vec::new().into_iter());
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(reader) => {
                    self.types.extend(reader.into_iter_err_on_gc_types().collect::<Result<Vec<_>, _>>()?);
                }
                Payload::ImportSection(reader) => {
                    for import in reader.into_imports() {
                        let import = import?;
                        self.import(import.ty, given[import.module][import.name], &mut scope);
                    }
                }
                Payload::FunctionSection(reader) => {
                    scope.functions.extend((count(&self.functions)..).take(reader.count() as usize));
                    types = reader.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter();
                }
                Payload::CodeSectionEntry(body) => {
                    let ty = scope.first_type + types.next().ok_or("a function has no type")?;
                    self.functions.push(Function { ty, source: Source::Module { scope: self.scopes.len(), body } });
                }
                Payload::ExportSection(reader) => {
                    for export in reader {
                        let export = export?;
                        let (name, item) = scope.export(export);
                        exports.insert(name, item);
                        self.named.extend((export.kind == ExternalKind::Func).then_some((name, item)));
                    }
                }
                other => self.initialise(other, &mut scope)?,
            }
        }
        self.scopes.push(scope);
        Ok(exports)
    }

    fn import(&mut self, ty: TypeRef, item: u32, scope: &mut Scope) {
        match ty {
            TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
                self.functions[item as usize].ty = scope.first_type + ty;
                scope.functions.push(item);
            }
            TypeRef::Global(_) => scope.globals.push(item),
            TypeRef::Table(_) => scope.tables.push(item),
            TypeRef::Memory(_) | TypeRef::Tag(_) => {}
        }
    }

    /// The sections that make and fill globals, tables and memory.
    fn initialise(&mut self, payload: Payload<'a>, scope: &mut Scope) -> Fallible<()> {
        match payload {
            Payload::GlobalSection(reader) => {
                for global in reader {
                    let global = global?;
                    if global.ty.content_type != ValType::I32 {
                        return Err("a global is not an i32".into());
                    }
                    let value = self.evaluate(&global.init_expr, scope)?;
                    scope.globals.push(count(&self.globals));
                    self.globals.push(value);
                }
            }
            Payload::TableSection(reader) => {
                for table in reader {
                    scope.tables.push(count(&self.tables));
                    self.tables.push(vec![None; table?.ty.initial.try_into()?]);
                }
            }
            Payload::MemorySection(reader) if self.memory.is_empty() && reader.count() == 1 => {
                for memory in reader {
                    self.memory = vec![0; PAGE * usize::try_from(memory?.initial)?];
                }
            }
            Payload::ElementSection(reader) => {
                for element in reader {
                    let element = element?;
                    let (ElementKind::Active { table_index, offset_expr }, ElementItems::Functions(functions)) =
                        (element.kind, element.items)
                    else {
                        return Err("a table is filled at run time".into());
                    };
                    let start = usize::try_from(self.evaluate(&offset_expr, scope)?)?;
                    let table = &mut self.tables[scope.tables[table_index.unwrap_or(0) as usize] as usize];
                    for (slot, function) in table[start..].iter_mut().zip(functions) {
                        *slot = Some(scope.functions[function? as usize]);
                    }
                }
            }
            Payload::DataSection(reader) => {
                for data in reader {
                    let data = data?;
                    if let DataKind::Active { offset_expr, .. } = data.kind {
                        let start = usize::try_from(self.evaluate(&offset_expr, scope)?)?;
                        self.memory[start..][..data.data.len()].copy_from_slice(data.data);
                    }
                }
            }
            Payload::MemorySection(_) | Payload::StartSection { .. } | Payload::TagSection(_) => {
                return Err("it has a second memory, a start function or a tag".into());
            }
            _ => {}
        }
        Ok(())
    }

    fn evaluate(&self, expression: &ConstExpr, scope: &Scope) -> Fallible<i32> {
        let mut sum = 0_i32;
        for operator in expression.get_operators_reader() {
            sum = sum.wrapping_add(match operator? {
                Operator::I32Const { value } => value,
                Operator::GlobalGet { global_index } => self.globals[scope.globals[global_index as usize] as usize],
                Operator::I32Add | Operator::End => 0,
                other => return Err(format!("a constant uses {other:?}").into()),
            });
        }
        Ok(sum)
    }
}
