//! Reads and writes of images.

use super::place::Access;
use super::shadow::{Home, Lying};
use super::tag;
use super::{Declared, Lowerer, UNKNOWN, Value};
use crate::ast::Node;
use crate::types::{Form, Ty};
use clrewind_format::Space;
use clrewind_format::log::{Hook, ObjectId, Role};

impl Lowerer<'_> {
    /// The object of the kernel's image parameter at this position.
    pub fn image_object(&mut self, parameter: &Declared, at: usize) -> ObjectId {
        let mut pixel = Ty::scalar("uchar");
        pixel.space = Some(Space::Global);
        pixel.is_const = !parameter.ty.name.as_ref().is_some_and(|name| name.contains("write"));
        self.new_object(&parameter.name, &pixel, Role::Argument(at as u32), None)
    }

    /// A read needs no guard, since its sampler says what lies outside the image.
    pub fn pixel(&mut self, node: &Node, name: &str) -> Value {
        let (mut call, write) = (self.prepare(node, name), name.starts_with("write"));
        let mut numbers = call.arguments.iter().filter(|argument| argument.1.is_data());
        let tags: Vec<_> = numbers.clone().map(|argument| argument.0.tag.clone()).collect();
        let at = numbers.next().map(|(value, ty)| (value.text.clone(), ty.clone()));
        let written =
            numbers.next().filter(|_| write).map(|(value, ty)| (value.text.clone(), ty.clone()));
        let (Some(image), Some((at, at_ty)), Some((value, ty))) =
            (call.arguments[0].0.object.clone(), at, written.or(call.result.clone()))
        else {
            let code = call.call();
            return call.finish([code]);
        };
        let [place, colour] = [&at_ty, &ty].map(|ty| self.temporary(ty));
        let words = [(&place, &at_ty), (&colour, &ty)].map(|(name, ty)| {
            let (count, words) = self.words(name, ty, UNKNOWN).unwrap_or_default();
            format!("{count}, {words}")
        });
        let hook = Hook::Pixel { at: self.exporter.id(&at_ty), ty: self.exporter.id(&ty), write };
        let logged = format!(
            "{place} = {at}, {colour} = {value}, CLRW_PIXEL({}, {image}, {})",
            self.site(hook),
            words.join(", ")
        );
        let coordinates = match at_ty.form {
            Form::Vector(_, 2) => format!("{place}.x, {place}.y, 0"),
            Form::Vector(..) => format!("{place}.x, {place}.y, {place}.z"),
            _ => format!("{place}, 0, 0"),
        };
        let (word, id) = (Ty::scalar("uint"), format!("CLRW_ID({image})"));
        if !write {
            let (mut code, site) = (vec![call.call(), logged], self.table.sites.len() - 1);
            code.extend(self.decides(tags[0].as_deref()));
            // Only the sampler knows which pixels other coordinates mean.
            if self.checks && tag::has_nan("", &at_ty).is_none() {
                let offset = format!("4 * min(clrw_pixel({image}, {coordinates}), 1UL << 60)");
                let lying =
                    Lying { home: Home::Memory { site, id, offset }, ty: &word, swizzle: None };
                call.tag = self.read_tag(&lying, false, &mut code);
            }
            return call.finish(code);
        }
        let number = self.temporary(&Ty::scalar("ulong"));
        self.addresses(tags[0].clone(), &mut call.setup);
        call.setup.extend([logged, format!("{number} = clrw_pixel({image}, {coordinates})")]);
        let (access, layout) =
            (Access::new(image, number.clone(), 1), self.layout(&Ty::scalar("uchar"), &[]));
        let (site, test) = self.guard(&access, Hook::Store(layout));
        let store = format!("CLRW_STORE({site}, {}, 1, 0)", access.at());
        let mut code = vec![call.call(), store];
        if self.checks {
            // Of an image with fewer than four channels, only the first is sure to be stored.
            let (first, all) =
                (format!("{colour}{}", if tag::width(&ty) > 1 { ".x" } else { "" }), &ty);
            let scalar = if let Form::Vector(scalar, _) = ty.form {
                Ty::vector(scalar, 1)
            } else {
                ty.clone()
            };
            let [narrow, wide] = [(&first, &scalar), (&colour, all)]
                .map(|(name, ty)| tag::has_nan(name, ty).unwrap_or("0".into()));
            let (digest, tag) = (
                self.temporary(&word),
                tags.get(1).cloned().flatten().unwrap_or("(ulong)0".into()),
            );
            let (count, words) = self.words(&colour, &ty, UNKNOWN).unwrap_or_default();
            code.push(format!("{digest} = CLRW_FOLD_{count}({words})"));
            code.push(format!(
                "CLRW_CHECK_PIXEL({site}, {id}, {number}, {tag}, {narrow}, {wide}, {digest})"
            ));
        }
        let code = self.guarded(&test, &code, None);
        call.finish([code])
    }
}
