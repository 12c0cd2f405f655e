//! The ways to make a program smaller along its syntax tree.
//!
//! The tree is read from tokens alone, since the program may be one that crashes a compiler. A cut can
//! give text that is no program, which the compiler then refuses.

use clrewind_format::lex::{self, Class, Token};
use clrewind_instrument::flat::{self, ends_operand, is_any};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Statements and expressions are looked into this deep.
const DEPTH: usize = 200;
/// Binary operators, from the one that binds least.
const OPERATORS: [&str; 11] =
    [",", "? :", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >> + -", "* / %"];
const ASSIGNMENTS: &str = "= += -= *= /= %= &= |= ^= <<= >>=";

type Span = Range<usize>;

/// One change.
pub struct Cut {
    /// Runs of tokens, in order, each with the text that takes its place.
    edits: Vec<(Span, String)>,
    /// About how many tokens go with it, those of functions that only it calls included.
    pub gain: usize,
    /// The function and the position of a parameter that it drops.
    pub parameter: Option<(String, usize)>,
}

struct Function {
    name: usize,
    parameters: Vec<Span>,
    body: Span,
}

pub struct Tree<'a> {
    tokens: Vec<Token<'a>>,
    /// For each opening bracket, the token after the one that closes it.
    ends: Vec<usize>,
    /// For each token, the weight of those before it.
    weights: Vec<usize>,
    uses: FxHashMap<&'a [u8], Vec<usize>>,
    functions: Vec<Function>,
    pub cuts: Vec<Cut>,
}

impl<'a> Tree<'a> {
    pub fn new(text: &'a str) -> Tree<'a> {
        let tokens = flat::tokens(text);
        let (mut ends, mut open, mut uses) =
            (Vec::from_iter(1..=tokens.len()), Vec::new(), FxHashMap::<_, Vec<_>>::default());
        for (at, token) in tokens.iter().enumerate() {
            open.extend(is_any(token, "( [ {").then_some(at));
            is_any(token, ") ] }")
                .then(|| open.pop())
                .flatten()
                .into_iter()
                .for_each(|start| ends[start] = at + 1);
            if token.class == Class::Name {
                uses.entry(token.text).or_default().push(at);
            }
        }
        let mut tree = Tree {
            tokens,
            ends,
            weights: Vec::new(),
            uses,
            functions: Vec::new(),
            cuts: Vec::new(),
        };
        let items = tree.items();
        tree.weigh();
        tree.cut_list(&items, 0..tree.tokens.len());
        (0..tree.functions.len()).for_each(|index| tree.cut_function(index));
        tree.cuts.sort_by_key(|own| std::cmp::Reverse((own.gain, own.edits[0].0.start)));
        tree
    }

    /// The text after `cut`, not laid out.
    pub fn apply(&self, cut: &Cut) -> String {
        self.spell_with(0..self.tokens.len(), &cut.edits)
    }

    fn spell_with(&self, span: Span, edits: &[(Span, String)]) -> String {
        let (mut text, mut done) = (String::new(), span.start);
        for (span, new) in edits.iter().cloned().chain([(span.end..span.end, String::new())]) {
            let kept = self.tokens.get(done..span.start).unwrap_or_default();
            kept.iter().map(Token::string).chain([new]).for_each(|word| text += &(word + "\n"));
            done = span.end;
        }
        text
    }

    /// The text of an expression, as an operand.
    fn operand(&self, span: Span) -> String {
        let text = self.spell_with(span.clone(), &[]);
        if self.level(span).count() > 1 { format!("({text})") } else { text }
    }

    fn is(&self, at: usize, words: &str) -> bool {
        self.tokens.get(at).is_some_and(|own| is_any(own, words))
    }

    fn after(&self, at: usize) -> usize {
        self.ends.get(at).copied().unwrap_or(self.tokens.len())
    }

    /// The tokens of `span` that no bracket in it holds.
    fn level(&self, span: Span) -> impl Iterator<Item = usize> + use<'_, 'a> {
        std::iter::successors(Some(span.start), |&at| Some(self.after(at)))
            .take_while(move |&at| at < span.end)
    }

    /// The items of the list in the brackets that open at `open`.
    fn list(&self, open: usize) -> Vec<Span> {
        let inside = self.tokens.get(open + 1..self.after(open) - 1).unwrap_or_default();
        lex::list_items(inside)
            .into_iter()
            .map(|own| own.start + open + 1..own.end + open + 1)
            .collect()
    }

    fn uses_in(&self, name: usize, span: Span) -> impl Iterator<Item = usize> + use<'_, 'a> {
        let all = self.uses.get(self.tokens[name].text).map_or(&[][..], Vec::as_slice);
        all[all.partition_point(|&at| at < span.start)..]
            .iter()
            .copied()
            .take_while(move |&at| at < span.end)
            .filter(|&at| !self.is(at.wrapping_sub(1), ". ->"))
    }

    fn items(&mut self) -> Vec<Span> {
        let (mut items, mut start, mut called) = (Vec::new(), 0, None);
        for at in Vec::from_iter(self.level(0..self.tokens.len())) {
            called = Some(at.wrapping_sub(1))
                .filter(|&name| self.is(at, "(") && at > start && !self.is(name, "__attribute__"))
                .or(called);
            let function = called.filter(|_| self.is(at, "{") && self.is(at - 1, ")"));
            self.functions.extend(function.map(|name| Function {
                name,
                parameters: self.list(name + 1),
                body: at..self.after(at),
            }));
            if function.is_some() || self.is(at, ";") || self.tokens[at].text[0] == b'#' {
                items.push(start..self.after(at));
                (start, called) = (self.after(at), None);
            }
        }
        items
    }

    /// A call weighs its share of the function too.
    fn weigh(&mut self) {
        let (mut shares, mut functions) = (FxHashMap::default(), self.functions.iter().peekable());
        self.weights = vec![0];
        for (at, token) in self.tokens.iter().enumerate() {
            self.weights.push(self.weights[at] + 1 + shares.get(token.text).unwrap_or(&0));
            if let Some(own) = functions.next_if(|own| own.body.end == at + 1) {
                let calls = self.uses_in(own.name, at..self.tokens.len()).count().max(1);
                shares.insert(
                    self.tokens[own.name].text,
                    (self.weights[at + 1] - self.weights[own.name]) / calls,
                );
            }
        }
    }

    fn weight(&self, span: &Span) -> usize {
        self.weights[span.end.min(self.tokens.len())]
            .saturating_sub(self.weights[span.start.min(self.tokens.len())])
    }

    fn add(&mut self, mut edits: Vec<(Span, String)>, gain: usize) {
        edits.sort_by_key(|own| own.0.start);
        self.cuts.extend((gain > 0 && !edits.is_empty()).then_some(Cut {
            edits,
            gain,
            parameter: None,
        }));
    }

    /// Puts a part of `outer` in its place.
    fn hoist(&mut self, outer: &Span, inner: Span) {
        let gain = self.weight(outer).saturating_sub(self.weight(&inner));
        self.add(
            vec![(outer.start..inner.start, String::new()), (inner.end..outer.end, String::new())],
            gain,
        );
    }

    /// The name that a statement or parameter declares, if it starts as a declaration does.
    fn declared(&self, span: &Span) -> Option<usize> {
        let head = span
            .clone()
            .take_while(|&at| self.tokens[at].class == Class::Name || self.is(at, "*"))
            .last()?;
        let is_declaration = head > span.start
            && !self.is(span.start, "return goto else do case *")
            && !self.is(head + 1, "( {");
        (is_declaration && self.tokens[head].class == Class::Name).then_some(head)
    }

    /// Drops runs of `statements`: halves, quarters and so on. What they declare and the rest of `scope`
    /// uses gives way to the last variable of that type, or to zero.
    fn cut_list(&mut self, statements: &[Span], scope: Span) {
        let parameters = self
            .functions
            .iter()
            .find(|own| own.body.contains(&scope.start))
            .map(|own| own.parameters.clone());
        let typed = |own: &Span| {
            self.declared(own).map(|name| {
                (
                    name,
                    Vec::from_iter(
                        (own.start..name)
                            .filter(|&at| !self.is(at, "const"))
                            .map(|at| self.tokens[at].text),
                    ),
                )
            })
        };
        let known = Vec::from_iter(parameters.iter().flatten().chain(statements).filter_map(typed));
        for size in std::iter::successors(Some(statements.len().next_power_of_two()), |&size| {
            (size > 1).then_some(size / 2)
        }) {
            for run in statements.rchunks(size).filter(|run| run.len() > size / 2) {
                let (rest, mut edits, mut gain) =
                    (run[run.len() - 1].end..scope.end, Vec::new(), 0);
                for own in run {
                    let declared = known
                        .binary_search_by_key(&self.declared(own).unwrap_or(0), |own| own.0)
                        .ok()
                        .map(|at| &known[at]);
                    let uses = Vec::from_iter(
                        declared.into_iter().flat_map(|own| self.uses_in(own.0, rest.clone())),
                    );
                    let earlier = declared.and_then(|own| {
                        known.iter().rfind(|other| other.0 < run[0].start && other.1 == own.1)
                    });
                    let is_object = |&at: &usize| {
                        self.is(at + 1, ASSIGNMENTS)
                            || self.is(at + 1, "[ . -> ++ --")
                            || self.is(at - 1, "++ --")
                    };
                    let is_called = parameters.is_none()
                        && self.functions.iter().any(|known| {
                            own.contains(&known.name)
                                && self.uses_in(known.name, rest.clone()).next().is_some()
                        });
                    if is_called || (earlier.is_none() && uses.iter().any(is_object)) {
                        continue;
                    }
                    let stand_in = earlier.map_or("0".into(), |own| self.tokens[own.0].string());
                    edits.extend(
                        uses.into_iter()
                            .map(|at| (at..at + 1, stand_in.clone()))
                            .chain([(own.clone(), String::new())]),
                    );
                    gain += self.weight(own);
                }
                self.add(edits, gain);
            }
        }
    }

    /// Finds the cuts in the statement at `at`, and returns its end.
    fn cut_statement(&mut self, at: usize, end: usize, depth: usize) -> usize {
        if self.is(at, "{") && depth < DEPTH {
            let (mut statements, mut next, close) = (Vec::new(), at + 1, self.after(at) - 1);
            while next < close {
                let start = next;
                next = self.cut_statement(start, close, depth + 1).clamp(start + 1, close);
                statements.push(start..next);
                if self.is(start, "{") {
                    self.hoist(&(start..next), start + 1..next - 1);
                }
            }
            statements.pop_if(|own| depth == 0 && self.is(own.start, "return") && own.len() > 2);
            self.cut_list(&statements, at..close);
            return close + 1;
        }
        if self.is(at, "if for while switch do") && depth < DEPTH {
            let start = if self.is(at, "do") { at + 1 } else { self.after(at + 1) };
            let mut bodies = Vec::from_iter(Some(start..self.cut_statement(start, end, depth + 1)));
            let mut last = bodies[0].end;
            if self.is(at, "if") && self.is(last, "else") {
                bodies.push(last + 1..self.cut_statement(last + 1, end, depth + 1));
                last = bodies[1].end;
                self.hoist(&(at..last), at..bodies[0].end);
            }
            last = if self.is(at, "do") { self.after(last + 1) + 1 } else { last };
            if self.is(at, "if while switch") {
                self.cut_expression(at + 2..start - 1, depth);
            }
            // A loop runs once, with the variable that it declares.
            let first = self
                .level(at + 2..start)
                .find(|&own| self.is(own, ";"))
                .filter(|_| self.is(at, "for"));
            for body in bodies {
                let inside = if self.is(body.start, "{") {
                    body.start + 1..body.end - 1
                } else {
                    body.clone()
                };
                if self.is(body.start, "{")
                    && self.level(inside.clone()).filter(|&own| self.is(own, "; {")).count() == 1
                {
                    self.hoist(&body, inside.clone());
                }
                let head =
                    first.map(|own| self.spell_with(at + 2..own + 1, &[])).unwrap_or_default();
                let gain = self
                    .weight(&(at..last))
                    .saturating_sub(self.weight(&inside) + head.lines().count());
                self.add(vec![(at..inside.start, head), (inside.end..last, String::new())], gain);
            }
            return last;
        }
        let is_label = self.is(at, "case") || self.is(at + 1, ":");
        if self.tokens.get(at).is_none_or(|own| own.text[0] == b'#') {
            return at + 1;
        }
        let last = self
            .level(at..end)
            .find(|&own| self.is(own, if is_label { ":" } else { ";" }))
            .unwrap_or(end);
        let value =
            self.level(at..last).find(|&own| self.is(own, ASSIGNMENTS) || self.is(own, "return"));
        let declared = self.declared(&(at..last));
        if let Some(value) = value.map(|own| own + 1..last) {
            // A variable that is set once gives way to its value.
            let uses =
                Vec::from_iter(declared.into_iter().flat_map(|name| self.uses_in(name, last..end)));
            if declared == Some(value.start.wrapping_sub(2))
                && (uses.len() == 1 || value.len() == 1)
            {
                let edits = uses.iter().map(|&own| (own..own + 1, self.operand(value.clone())));
                self.add(
                    edits.chain([(at..last + 1, String::new())]).collect(),
                    value.start - at + 1,
                );
            }
            self.cut_expression(value, depth);
        }
        if declared.is_none() && !is_label {
            let indices = Vec::from_iter(
                self.level(at..value.unwrap_or(last)).filter(|&own| self.is(own, "[ (")),
            );
            indices
                .into_iter()
                .flat_map(|own| self.list(own))
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|own| self.cut_expression(own, depth));
        }
        last + 1
    }

    /// An expression gives way to one of its operands, or to a number.
    fn cut_expression(&mut self, span: Span, depth: usize) {
        if span.is_empty() || depth > DEPTH {
            return;
        }
        let level = Vec::from_iter(self.level(span.clone()));
        let is_binary = |at: usize, words: &str| {
            at > span.start && self.is(at, words) && ends_operand(&self.tokens[at - 1])
        };
        let splits = OPERATORS
            .iter()
            .map(|words| Vec::from_iter(level.iter().copied().filter(|&at| is_binary(at, words))))
            .find(|own| !own.is_empty());
        let operands = match (splits, &level[..]) {
            (Some(splits), _) if self.is(splits[0], "?") => [span.start - 1]
                .iter()
                .chain(&splits)
                .zip(splits.iter().chain([&span.end]))
                .map(|(a, &b)| a + 1..b)
                .collect(),
            (Some(splits), _) => {
                vec![span.start..splits[splits.len() / 2], splits[splits.len() / 2] + 1..span.end]
            }
            (_, [first, second, ..])
                if self.is(*first, "( - ! ~") && !self.is(*second, ". -> [") =>
            {
                std::iter::once(*second..span.end).collect()
            }
            _ => level
                .iter()
                .filter(|&&at| self.is(at, "( [ {"))
                .flat_map(|&at| self.list(at))
                .collect(),
        };
        if self.weight(&span) > 1 && level.iter().all(|&at| !self.is(at, ",")) {
            self.add(
                vec![(span.clone(), if self.is(span.start, "{") { "{ 0 }" } else { "0" }.into())],
                self.weight(&span) - 1,
            );
        }
        for operand in operands {
            if !self.is(operand.start - 1, "[ {") || operand.start == span.start {
                self.hoist(&span, operand.clone());
            }
            self.cut_expression(operand, depth + 1);
        }
    }

    fn cut_function(&mut self, index: usize) {
        let Function { name, parameters, body } = &self.functions[index];
        let (name, parameters, body) = (*name, parameters.clone(), body.clone());
        self.cut_statement(body.start, body.end, 0);
        let calls = Vec::from_iter(
            self.uses_in(name, 0..self.tokens.len()).filter(|&at| self.is(at + 1, "(")),
        );
        let names = Vec::from_iter(parameters.iter().map(|own| self.declared(own)));
        for (position, own) in names.iter().enumerate() {
            if own.is_some_and(|own| self.uses_in(own, body.clone()).next().is_none()) {
                let dropped = |&call: &usize| {
                    let item = self.list(call + 1).get(position)?.clone();
                    Some((
                        if self.is(item.end, ",") {
                            item.start..item.end + 1
                        } else {
                            item.start - usize::from(position > 0)..item.end
                        },
                        String::new(),
                    ))
                };
                let edits = Vec::from_iter(calls.iter().filter_map(dropped));
                let (gain, parameter) = (
                    edits.iter().map(|own| self.weight(&own.0)).sum(),
                    Some((self.tokens[name].string(), position)),
                );
                self.cuts.extend((!edits.is_empty()).then_some(Cut { edits, gain, parameter }));
            }
        }
        let head = (0..name)
            .rev()
            .take_while(|&at| !self.is(at, "; }") && self.tokens[at].text[0] != b'#')
            .last()
            .unwrap_or(name);
        for at in
            Vec::from_iter(self.level(head..body.start).filter(|&at| self.is(at, "__attribute__")))
        {
            self.add(vec![(at..self.after(at + 1), String::new())], self.after(at + 1) - at);
        }
        // A function that only returns a value goes into the places that call it.
        if self.is(body.start + 1, "return")
            && self.level(body.start + 1..body.end - 2).all(|at| !self.is(at, ";"))
        {
            let value = body.start + 2..body.end - 2;
            for call in calls.into_iter().filter(|&at| at >= body.end) {
                let arguments =
                    names.iter().zip(self.list(call + 1)).flat_map(|(name, argument)| {
                        let text = self.operand(argument);
                        Vec::from_iter(
                            name.iter()
                                .flat_map(|&own| self.uses_in(own, value.clone()))
                                .map(|at| (at..at + 1, text.clone())),
                        )
                    });
                let mut arguments = Vec::from_iter(arguments);
                arguments.sort_by_key(|own| own.0.start);
                let text = format!("({})", self.spell_with(value.clone(), &arguments));
                self.add(vec![(call..self.after(call + 1), text)], body.start - head);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_tokens_give_cuts_that_can_be_applied() {
        let words = Vec::from_iter("( ) { } [ ] ; , = ? : if else for do while return int a b f 1 * - case __attribute__ .".split(' '));
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let soup: String = (0..random.usize(..14))
                .map(|_| format!("{} ", words[random.usize(..words.len())]))
                .collect();
            for text in [format!("int f(int a) {{ {soup} }} void k() {{ f(1); }}"), soup] {
                let tree = Tree::new(&text);
                tree.cuts.iter().for_each(|cut| _ = flat::tidy(&tree.apply(cut), &["k".into()]));
            }
        }
    }

    #[test]
    fn a_chain_closes_up_around_what_is_dropped() {
        let tree = Tree::new(
            "void k(float a, global float *o) { float b = a + 1; float c = b * 2; *o = c; }",
        );
        let texts = Vec::from_iter(tree.cuts.iter().map(|cut| flat::tidy(&tree.apply(cut), &[])));
        assert!(
            texts.iter().any(|text| text.ends_with("{\n    float c = a * 2;\n    *o = c;\n}\n")),
            "{texts:#?}"
        );
    }
}
