//! The `#[skill]` attribute. Use it through `skillbox-sdk`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ExprLit, FnArg, ItemFn, Lit, LitStr, Pat, Result, Token, Type};

/// Makes a function the crate's skill.
///
/// The function's name and doc comment are the skill's name and description, and the crate's
/// version, authors and homepage are the skill's. The rest is set like
/// `#[skill(name = "...", tags = ["..."], permissions = ["http:api.example.com"], requires_skills = ["word_count@^1"])]`.
///
/// Each parameter is optional. A reference is the `&Context`, the one named `config` is the config,
/// and the other is the input; those two are `Deserialize + JsonSchema`. It returns a
/// `skillbox_sdk::Result` of text, or of anything `Serialize`, which the caller gets as JSON.
#[proc_macro_attribute]
pub fn skill(options: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let function = syn::parse_macro_input!(item as ItemFn);
    let mut name = syn::ext::IdentExt::unraw(&function.sig.ident).to_string();
    let mut lists = ["tags", "permissions", "requires_skills"].map(|key| (key, Vec::new()));
    let read_option = syn::meta::parser(|option| {
        if option.path.is_ident("name") {
            name = option.value()?.parse::<LitStr>()?.value();
        } else if let Some((_, target)) = lists.iter_mut().find(|(key, _)| option.path.is_ident(key)) {
            let (value, list);
            value = option.value()?;
            syn::bracketed!(list in value);
            target.extend(Punctuated::<LitStr, Token![,]>::parse_terminated(&list)?);
        } else {
            return Err(option.error("expected `name`, `tags`, `permissions` or `requires_skills`"));
        }
        Ok(())
    });
    syn::parse_macro_input!(options with read_option);

    let export = export(&function, &name, lists.map(|(_, list)| list)).unwrap_or_else(Error::into_compile_error);
    quote!(#function #export).into()
}

fn export(
    function: &ItemFn,
    name: &str,
    [tags, permissions, requires_skills]: [Vec<LitStr>; 3],
) -> Result<TokenStream> {
    let signature = &function.sig;
    if signature.asyncness.is_some() || !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(signature, "a skill is a plain function: not `async`, and not generic"));
    }
    let description = description(function)?;

    let (mut input, mut config, mut arguments) = (None, None, Vec::new());
    for parameter in &signature.inputs {
        let FnArg::Typed(typed) = parameter else { return Err(Error::new_spanned(parameter, "a skill has no `self`")) };
        let is_config = matches!(&*typed.pat, Pat::Ident(named) if named.ident == "config" || named.ident == "_config");
        arguments.push(match &*typed.ty {
            Type::Reference(_) => quote!(__context),
            owned if input.is_none() && !is_config => {
                input = Some(quote!(#owned));
                quote!(__input)
            }
            owned if is_config => {
                config = Some(quote!(Some(::skillbox_sdk::export::config_schema::<#owned>())));
                quote!(__context.config()?)
            }
            _ => {
                return Err(Error::new_spanned(
                    parameter,
                    "a skill takes its input, `&Context`, and a parameter named `config`",
                ));
            }
        });
    }
    let input = input.unwrap_or(quote!(::skillbox_sdk::export::NoInput));
    let config = config.unwrap_or(quote!(None));
    let function = &signature.ident;

    Ok(quote! {
        #[allow(dead_code, unsafe_code)]
        const _: () = {
            struct __Skill;

            impl ::skillbox_sdk::export::Guest for __Skill {
                fn definition() -> String {
                    ::skillbox_sdk::export::Definition {
                        name: #name,
                        description: #description,
                        input_schema: ::skillbox_sdk::export::schema::<#input>(),
                        config_schema: #config,
                        version: env!("CARGO_PKG_VERSION"),
                        author: env!("CARGO_PKG_AUTHORS"),
                        homepage: env!("CARGO_PKG_HOMEPAGE"),
                        tags: &[#(#tags),*],
                        permissions: &[#(#permissions),*],
                        requires_skills: &[#(#requires_skills),*],
                    }
                    .to_json()
                }

                fn execute(__json: String) -> ::core::result::Result<String, ::skillbox_sdk::export::GuestError> {
                    ::skillbox_sdk::export::execute(&__json, |__input: #input, __context| #function(#(#arguments),*))
                }
            }

            #[cfg(target_family = "wasm")]
            ::skillbox_sdk::bindings::export!(__Skill);
        };
    })
}

fn description(function: &ItemFn) -> Result<String> {
    let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    });
    let text = lines.map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned()).collect::<Vec<_>>().join("\n");
    if text.trim().is_empty() {
        let message = "give the skill a doc comment: it is the description by which models choose it";
        return Err(Error::new_spanned(&function.sig.ident, message));
    }
    Ok(text.trim().to_owned())
}
