//! Async copies. Each work-item also copies a share by itself, with hooks, so that the log holds
//! every element and where it came from. The driver's own copy then stores the same values.

use super::{Lowerer, Value, sequence};
use crate::ast::Node;
use crate::types::{Form, Ty};
use clrewind_format::Space;

impl Lowerer<'_> {
    pub fn async_copy(&mut self, node: &Node, name: &str) -> Value {
        let call = self.prepare(node, name);
        let mut texts: Vec<_> =
            call.arguments.iter().map(|argument| argument.0.text.clone()).collect();
        let stride = if texts.len() == 5 { texts[3].clone() } else { "1".into() };
        let (mut parameters, mut arguments, mut fits) =
            (String::new(), String::new(), String::new());
        let [to, from] = [0, 1].map(|side| {
            // Without its typedef's name, which may be out of scope in the helper.
            let (pointer, ty) = &call.arguments[side];
            let element = ty.pointee().unwrap_or(ty);
            let element = Ty::from(element.form.clone()).qualified_like(element);
            let (space, size) = (element.space(), self.types.size(&element));
            let (ty, step) = (Ty::from(Form::Pointer(element.into())), if space == Space::Local { "1" } else { "stride" });
            parameters += &format!(", {}, clrw_object o{side}", ty.declare(&format!("p{side}")));
            let address = format!("CLRW_ADDRESS({})", pointer.text);
            arguments += &format!(", {}, CLRW_RESOLVE({}, {address}, {})", pointer.text, pointer.object(), space as u32);
            fits += &format!(" && CLRW_FITS(o{side}, CLRW_ADDRESS(p{side}) - o{side}.x, ((count - 1) * {step} + 1) * {size})");
            (ty, Value { text: format!("p{side} + at * {step}"), object: Some(format!("o{side}")), tag: None })
        });
        let body = self.block(|lowerer| {
            let source = lowerer.at_pointer(&from.0, from.1);
            let element = lowerer.temporary(&source.ty);
            let (loaded, target) = (lowerer.load(source, false), lowerer.at_pointer(&to.0, to.1));
            let store = lowerer
                .set(target, &Value { text: element.clone(), object: None, tag: loaded.tag });
            lowerer.active(format!("{element} = {}; {store};", loaded.text));
        });
        let (helper, tick) = (format!("clrw_copy{}", self.number()), self.tick());
        // A copy that would leave its objects is not handed to the driver.
        self.helpers += &format!(
            "CLRW_STATIC size_t {helper}(CLRW_C, size_t count, size_t stride{parameters})\n{{\n\
             for (size_t at = clrw_local_index(); at < count && {tick}; at += clrw_local_count()) {body}\
             return count{fits} ? count : 0;\n}}\n"
        );
        texts[2] = format!("{helper}(clrw_c, {}, {stride}{arguments})", texts[2]);
        Value::plain(sequence(
            call.setup.into_iter().chain([format!("{name}({})", texts.join(", "))]),
        ))
    }
}
