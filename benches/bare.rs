//! A host that does nothing but run the guest: synchronous, pooled and pre-linked, with the same
//! tuning, fuel and epochs as skillbox. Its host calls return constants.

use std::path::Path;

use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

wasmtime::component::bindgen!({ path: "../../wit", world: "skill" });

struct State(WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

pub struct Bare(SkillPre<State>);

#[expect(clippy::unnecessary_wraps, reason = "the shape of every host function")]
fn answer<T>(value: T) -> wasmtime::Result<(Result<T, skillbox::skill::types::Error>,)> {
    Ok((Ok(value),))
}

impl Bare {
    pub fn new(wasm: &Path) -> wasmtime::Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        let resident = if PoolingAllocationConfig::is_pagemap_scan_available() { 2 << 20 } else { 64 << 10 };
        pool.linear_memory_keep_resident(resident).table_keep_resident(resident).pagemap_scan(Enabled::Auto);
        let engine = Engine::new(Config::new().consume_fuel(true).epoch_interruption(true).allocation_strategy(pool))?;
        let component = Component::from_file(&engine, wasm)?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        let mut config = linker.instance("skillbox:skill/config@0.1.0")?;
        config.func_wrap("get", |_, (_,): (String,)| answer(None::<String>))?;
        config.func_wrap("get-all", |_, ()| answer("{}".to_owned()))?;
        linker
            .instance("skillbox:skill/hosts@0.1.0")?
            .func_wrap("aliases", |_, ()| answer(vec!["localhost".to_owned()]))?;
        for (interface, functions) in [
            ("log", "write"),
            ("memory", "remember recall forget keys"),
            ("reply", "post-message post-file"),
            ("tools", "execute"),
        ] {
            let mut unused = linker.instance(&format!("skillbox:skill/{interface}@0.1.0"))?;
            for function in functions.split(' ') {
                unused.func_new(function, |_, _, _, _| wasmtime::bail!("the bare host does not offer this"))?;
            }
        }
        Ok(Self(SkillPre::new(linker.instantiate_pre(&component)?)?))
    }

    pub fn call(&self, input: &str) -> wasmtime::Result<String> {
        let mut store = Store::new(self.0.engine(), State(WasiCtx::default(), ResourceTable::new()));
        store.set_fuel(u64::MAX)?;
        store.set_epoch_deadline(1);
        let output = self.0.instantiate(&mut store)?.skillbox_skill_guest().call_execute(&mut store, input)?;
        output.map_err(|error| wasmtime::format_err!("{}", error.message))
    }
}
