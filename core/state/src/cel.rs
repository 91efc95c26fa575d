//! Evaluates DRA device selectors. The CEL interpreter lacks some features that DRA has, and has no cost limit, so each
//! selector's syntax tree is rewritten to add both.

#![expect(clippy::disallowed_types, reason = "the CEL library takes std's maps")]

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};

use joiner_model::{Attribute, Text};
use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, SelectExpr, operators,
};
use kube::core::cel::cel::objects::{Key as MapKey, OptionalValue};
use kube::core::cel::cel::parser::Parser;
use kube::core::cel::cel::{Context, ExecutionError, IdedExpr, Value};
use rustc_hash::FxHashMap;

/// Kubernetes' own limit.
const MAX_BYTES: usize = 10 * 1024;
const MAX_DEPTH: u16 = 32;
/// The cost limit of one evaluation. Each step costs the size of its result, and no result may exceed `LARGEST`, so
/// that no single call can build a huge one.
const BUDGET: usize = 200_000;
const LARGEST: usize = 8192;
/// The interpreter compiles a regular expression at each call: the cost of that, and its size limit in bytes.
const PATTERN_COST: usize = 4000;
const LARGEST_PATTERN: usize = 1 << 20;
/// The parser recurses once for each operator of a chain, before anything can count them.
const LARGE_STACK: usize = 256 << 20;
/// The interpreter takes up to 100 KiB of stack for each level, so a deeper selector gets a thread of its own.
const SHALLOW: u16 = 8;
const MAX_PROGRAMS: usize = 4096;

thread_local!(static SPENT: Cell<usize> = const { Cell::new(0) });

static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| {
    let mut context = Context::default().with_all();
    context.add_function("@pay", pay);
    context.add_function("@pattern", pattern);
    context.add_function("@domain", domain);
    context
});

/// All that a selector can see of a device. Names are qualified by their domains.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DeviceProperties {
    pub(crate) driver: Text,
    pub(crate) attributes: BTreeMap<Text, Attribute>,
    pub(crate) capacity: BTreeMap<Text, Text>,
    pub(crate) allows_multiple_allocations: bool,
}

/// Compiled selectors, by their text.
#[derive(Debug, Default)]
pub(crate) struct Programs(FxHashMap<Text, Result<Program, String>>);

#[derive(Debug)]
pub(crate) struct Program {
    expr: IdedExpr,
    depth: u16,
}

impl Programs {
    /// An error is a phrase that follows "a selector that".
    pub(crate) fn compile(&mut self, selector: &Text) -> Result<&Program, String> {
        if self.0.len() >= MAX_PROGRAMS && !self.0.contains_key(selector) {
            self.0.clear();
        }
        self.0.entry(selector.clone()).or_insert_with(|| compile(selector)).as_ref().map_err(Clone::clone)
    }

    /// `None` for an error. A selector that exceeds the budget once is not tried on further devices.
    pub(crate) fn test(&mut self, selector: &Text, device: &DeviceProperties) -> Option<bool> {
        let program = self.compile(selector).ok()?;
        let run = || program.run(device);
        let (verdict, spent) = if program.depth > SHALLOW { on_a_large_stack(run)? } else { run() };
        if spent > BUDGET {
            self.0.insert(selector.clone(), Err("costs too much to evaluate; simplify it".into()));
        }
        verdict
    }
}

impl Program {
    /// The verdict, and what it cost.
    fn run(&self, device: &DeviceProperties) -> (Option<bool>, usize) {
        let mut scope = FUNCTIONS.new_inner_scope();
        scope.add_variable_from_value("device", device.value());
        SPENT.set(0);
        let outcome = catch_unwind(AssertUnwindSafe(|| scope.resolve(&self.expr)));
        (if let Ok(Ok(Value::Bool(verdict))) = outcome { Some(verdict) } else { None }, SPENT.get())
    }
}

/// `None` if it panics.
fn on_a_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    let thread = std::thread::Builder::new().stack_size(LARGE_STACK);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).ok()?.join().ok())
}

fn compile(source: &str) -> Result<Program, String> {
    if source.len() > MAX_BYTES {
        return Err(format!("is longer than {MAX_BYTES} bytes; shorten it"));
    }
    let parse = || {
        let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_DEPTH);
        let mut expr = parser.parse(source).map_err(|all| match all.errors.first() {
            Some(first) => format!("is not valid CEL at column {}: {:.100}", first.pos.1, first.msg),
            None => "is not valid CEL".into(),
        })?;
        adapt(&mut expr, 0).map(|depth| Program { expr, depth })
    };
    on_a_large_stack(parse).unwrap_or_else(|| Err("cannot be parsed as CEL".into()))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn call(function: &str, argument: Expr) -> Expr {
    Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![node(argument)] })
}

/// Rewrites what the interpreter would get wrong, and wraps each step in a cost check. Returns the greatest depth.
fn adapt(program: &mut IdedExpr, depth: u16) -> Result<u16, String> {
    if depth > MAX_DEPTH {
        return Err(format!("is nested more than {MAX_DEPTH} deep; simplify it"));
    }
    let mut expr = match std::mem::take(&mut program.expr) {
        Expr::Call(call) => adapt_call(call)?,
        other => other,
    };
    let (children, pays): (Vec<&mut IdedExpr>, bool) = match &mut expr {
        Expr::Call(it) => (it.target.as_deref_mut().into_iter().chain(&mut it.args).collect(), true),
        Expr::Comprehension(it) => {
            let ComprehensionExpr { iter_range, accu_init, loop_cond, loop_step, result, .. } = &mut **it;
            (vec![iter_range, accu_init, loop_cond, loop_step, result], true)
        }
        Expr::List(it) => (it.elements.iter_mut().collect(), true),
        Expr::Map(it) => {
            let entries = it.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(it) => vec![&mut it.key, &mut it.value],
                EntryExpr::StructField(it) => vec![&mut it.value],
            });
            (entries.collect(), true)
        }
        Expr::Select(it) => (vec![&mut *it.operand], false),
        Expr::Ident(_) | Expr::Literal(_) => (Vec::new(), false),
        Expr::Struct(_) | Expr::Unspecified => return Err("builds a message, which is not supported".into()),
    };
    let deepest = children.into_iter().try_fold(depth, |most, child| adapt(child, depth + 1).map(|it| most.max(it)))?;
    program.expr = if pays { call("@pay", expr) } else { expr };
    Ok(deepest)
}

fn adapt_call(mut call: CallExpr) -> Result<Expr, String> {
    let is_named = |it: &IdedExpr, name: &str| matches!(&it.expr, Expr::Ident(own) if own == name);
    let is_by_domain = |it: &IdedExpr| {
        matches!(&it.expr, Expr::Select(SelectExpr { operand, field, test: false })
            if is_named(operand, "device") && matches!(field.as_str(), "attributes" | "capacity"))
    };
    let is_of = |library| call.target.as_deref().is_some_and(|target| is_named(target, library));
    match (call.func_name.as_str(), call.args.as_mut_slice()) {
        ("range", _) => return Err("uses lists.range, which is not supported".into()),
        // `cel.bind` becomes a comprehension over an empty list, whose accumulator is the bound variable.
        ("bind", [IdedExpr { expr: Expr::Ident(name), .. }, value, body]) if is_of("cel") => {
            let idle = || node(Expr::Literal(LiteralValue::Null));
            return Ok(Expr::Comprehension(Box::new(ComprehensionExpr {
                iter_range: node(Expr::List(ListExpr::default())),
                accu_var: std::mem::take(name),
                accu_init: std::mem::take(value),
                loop_cond: idle(),
                loop_step: idle(),
                result: std::mem::take(body),
                ..ComprehensionExpr::default()
            })));
        }
        ("matches", [.., pattern]) | ("find" | "findAll", [pattern, ..]) => {
            pattern.expr = self::call("@pattern", std::mem::take(&mut pattern.expr));
        }
        (operators::INDEX, [domains, _]) if is_by_domain(domains) => call.func_name = "@domain".into(),
        // The interpreter's `.?` fails on a missing field, and its `[?]` does not.
        (operators::OPT_SELECT, _) => call.func_name = operators::OPT_INDEX.into(),
        _ => {}
    }
    Ok(Expr::Call(call))
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(map) => map.map.iter().map(|(key, value)| size(&key.into()) + size(value)).sum(),
        Value::Opaque(it) => it.downcast_ref().and_then(OptionalValue::value).map_or(0, size),
        _ => 0,
    }
}

/// Ends the evaluation by unwinding once the budget is gone, because `||` and `&&` would carry on after an error.
fn spend(cost: usize) {
    SPENT.set(SPENT.get().saturating_add(cost));
    if SPENT.get() > BUDGET {
        resume_unwind(Box::new(()));
    }
}

fn pay(value: Value) -> Result<Value, ExecutionError> {
    let size = size(&value);
    spend(if size > LARGEST { usize::MAX } else { size + 10 });
    Ok(value)
}

fn pattern(text: Arc<String>) -> Result<Value, ExecutionError> {
    let compiled = regex::RegexBuilder::new(&text).size_limit(LARGEST_PATTERN).build();
    spend(if matches!(compiled, Err(regex::Error::CompiledTooBig(_))) { usize::MAX } else { PATTERN_COST });
    Ok(Value::String(text))
}

/// In DRA, a domain that the device does not have is empty.
fn domain(domains: Value, name: Arc<String>) -> Result<Value, ExecutionError> {
    let Value::Map(domains) = domains else { return Err(ExecutionError::NoSuchOverload) };
    Ok(domains.map.get(&MapKey::String(name)).cloned().unwrap_or_else(|| HashMap::<String, Value>::new().into()))
}

impl DeviceProperties {
    fn value(&self) -> Value {
        // The library's own constructors are the only way to its quantities and versions.
        let parsed = |constructor, text: &str| {
            let literal = Expr::Literal(LiteralValue::String(text.into()));
            FUNCTIONS.resolve(&node(call(constructor, literal))).ok()
        };
        let attribute = |attribute: &Attribute| match attribute {
            Attribute::Bool(value) => Some(Value::Bool(*value)),
            Attribute::Int(value) => Some(Value::Int(*value)),
            Attribute::String(text) => Some(Value::from(&**text)),
            Attribute::Version(text) => parsed("semver", text),
        };
        Value::from(HashMap::from([
            ("driver", Value::from(&*self.driver)),
            ("attributes", by_domain(&self.attributes, attribute)),
            ("capacity", by_domain(&self.capacity, |amount| parsed("quantity", amount))),
            ("allowMultipleAllocations", Value::Bool(self.allows_multiple_allocations)),
        ]))
    }
}

fn by_domain<T>(named: &BTreeMap<Text, T>, value: impl Fn(&T) -> Option<Value>) -> Value {
    let mut domains: HashMap<&str, HashMap<&str, Value>> = HashMap::new();
    for ((domain, name), value) in named.iter().filter_map(|(name, it)| name.split_once('/').zip(value(it))) {
        domains.entry(domain).or_default().insert(name, value);
    }
    domains.into()
}

#[cfg(test)]
mod tests;
