//! A kernel's parameters. Drivers promise them only with `-cl-kernel-arg-info`, and the layer
//! leaves the program's options alone, so it also reads them from the source where that is plain.

use crate::driver::Driver;
use clrewind_format::api::Func::clGetKernelArgInfo;
use clrewind_format::include::Text;
use clrewind_format::lex::{self, Class, Token};
use clrewind_format::{Param, Space};
use opencl_sys as cl;

pub fn from_driver(driver: Driver, kernel: u64, count: usize) -> Option<Vec<Param>> {
    let param = |index: usize| {
        let subject = [kernel, index as u64];
        let number = |name| driver.number(clGetKernelArgInfo, &subject, name).unwrap_or(0) as u32;
        let is_pipe = number(cl::CL_KERNEL_ARG_TYPE_QUALIFIER) & cl::CL_KERNEL_ARG_TYPE_PIPE != 0;
        Some(Param {
            is_const: number(cl::CL_KERNEL_ARG_TYPE_QUALIFIER) & cl::CL_KERNEL_ARG_TYPE_CONST != 0
                || number(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER) == cl::CL_KERNEL_ARG_ACCESS_READ_ONLY,
            name: driver
                .text(clGetKernelArgInfo, &subject, cl::CL_KERNEL_ARG_NAME)
                .filter(|name| !name.is_empty())?,
            type_name: if is_pipe { "pipe " } else { "" }.to_owned()
                + &driver.text(clGetKernelArgInfo, &subject, cl::CL_KERNEL_ARG_TYPE_NAME)?,
            space: match driver.number(
                clGetKernelArgInfo,
                &subject,
                cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER,
            )? as u32
            {
                cl::CL_KERNEL_ARG_ADDRESS_GLOBAL => Space::Global,
                cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => Space::Constant,
                cl::CL_KERNEL_ARG_ADDRESS_LOCAL => Space::Local,
                _ => Space::Private,
            },
        })
    };
    (0..count).map(param).collect()
}

/// None where macros or conditionals hide the list, or two definitions disagree.
pub fn from_source(texts: &[Text], name: &str, count: usize) -> Option<Vec<Param>> {
    let mut found = Vec::new();
    for text in texts {
        let tokens = lex::tokens(&text.bytes);
        for (at, window) in tokens.windows(3).enumerate() {
            if (window[0].is("void") || window[0].is(")"))
                && window[1].is(name)
                && window[2].is("(")
            {
                let close = lex::closing(&tokens, at + 2)?;
                let list = &tokens[at + 3..close];
                if tokens.get(close + 1).is_some_and(|next| !next.is(";")) {
                    found.push(
                        lex::list_items(list)
                            .into_iter()
                            .map(|item| param(&list[item]))
                            .collect::<Option<Vec<_>>>()?,
                    );
                }
            }
        }
    }
    found.retain(|params| params.len() == count);
    found.dedup();
    found.pop().filter(|_| found.is_empty())
}

fn param(tokens: &[Token]) -> Option<Param> {
    let array = tokens.iter().position(|token| token.is("["));
    let (name, specifiers) = tokens[..array.unwrap_or(tokens.len())].split_last()?;
    if name.class != Class::Name
        || specifiers.is_empty()
        || specifiers.iter().any(|token| token.class != Class::Name && !token.is("*"))
    {
        return None;
    }
    let (mut space, mut words) = (None, Vec::new());
    for word in specifiers.iter().map(Token::string) {
        match word.trim_matches('_') {
            "global" => space = Some(Space::Global),
            "constant" => space = Some(Space::Constant),
            "local" => space = Some(Space::Local),
            "const" | "volatile" | "restrict" | "private" | "read_only" | "write_only"
            | "read_write" => {}
            _ => words.push(word),
        }
    }
    words.extend(array.map(|_| "*".to_owned()));
    let type_name = words.join(" ").replace(" *", "*").replace("unsigned ", "u");
    let is_memory = type_name.ends_with('*')
        || type_name.starts_with("image")
        || type_name.starts_with("pipe ");
    let mut target = specifiers.iter().take_while(|token| !token.is("*"));
    Some(Param {
        is_const: target.any(|word| {
            ["const", "constant", "read_only"].contains(&word.string().trim_matches('_'))
        }),
        name: name.string(),
        type_name,
        space: space.unwrap_or(if is_memory { Space::Global } else { Space::Private }),
    })
}

pub fn is_arithmetic(type_name: &str) -> bool {
    lex::arithmetic(type_name).is_some()
}

/// Whether eight bytes passed for `param` are surely not a handle.
pub fn is_number(param: &Param) -> bool {
    is_arithmetic(&param.type_name)
        || (param.type_name.starts_with("struct ") && !param.type_name.ends_with('*'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str, count: usize) -> Option<Vec<String>> {
        let params = from_source(
            &[Text { bytes: source.as_bytes().into(), ..Text::default() }],
            "k",
            count,
        )?;
        Some(
            params
                .iter()
                .map(|param| format!("{:?} {} {}", param.space, param.type_name, param.name))
                .collect(),
        )
    }

    #[test]
    fn a_plain_list_is_read() {
        let source = "kernel void k(const __global unsigned int *restrict a, /* , */ local float4 b[], ulong n) {}";
        assert_eq!(
            read(source, 3).unwrap(),
            ["Global uint* a", "Local float4* b", "Private ulong n"]
        );
    }

    #[test]
    fn a_list_that_the_preprocessor_shapes_is_not_guessed() {
        assert_eq!(
            read("kernel void k(int a,\n#ifdef B\nint b\n#else\nint c\n#endif\n) {}", 2),
            None
        );
        assert_eq!(read("kernel void k(ARGS) {}", 1), None);
        assert_eq!(
            read("#if A\nkernel void k(int a) {}\n#else\nkernel void k(int b) {}\n#endif", 1),
            None
        );
    }
}
