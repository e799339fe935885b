//! Giving a type of the model its stored form. Every name on disk is spelled out, so no renaming in the model reaches it.

/// Lets a record leave out a field that holds its default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A struct is an object. The fields after the `;` may be left out. A field that is not listed does not compile.
macro_rules! record {
    ($model:ident { $($name:literal: $field:ident),*; $($optional_name:literal: $optional:ident),* $(,)? }) => {
        impl serde::Serialize for $model {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut map = serializer.serialize_map(None)?;
                $(map.serialize_entry($name, &self.$field)?;)*
                $(if !super::macros::is_default(&self.$optional) {
                    map.serialize_entry($optional_name, &self.$optional)?;
                })*
                map.end()
            }
        }

        impl<'de> serde::Deserialize<'de> for $model {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                use serde::de::{Error, MapAccess, Visitor};
                struct Fields;
                impl<'de> Visitor<'de> for Fields {
                    type Value = $model;

                    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                        f.write_str("an object")
                    }

                    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<$model, A::Error> {
                        $(let mut $field = None;)*
                        $(let mut $optional = Default::default();)*
                        while let Some(name) = map.next_key::<&str>()? {
                            match name {
                                $($name => $field = Some(map.next_value()?),)*
                                $($optional_name => $optional = map.next_value()?,)*
                                _ => return Err(Error::unknown_field(name, &[$($name,)* $($optional_name),*])),
                            }
                        }
                        Ok($model { $($field: $field.ok_or_else(|| Error::missing_field($name))?,)* $($optional),* })
                    }
                }
                deserializer.deserialize_map(Fields)
            }
        }
    };
}

/// An enum is its variant's name, or an object with that one key.
macro_rules! variants {
    ($model:ident { $(
        $name:literal: $variant:ident
        $(($($item:ty),*))?
        $({ $($field_name:literal: $field:ident as $type:ty),* })?
    ),* $(,)? }) => {
        const _: () = {
            type Model = $model;

            #[derive(serde::Serialize, serde::Deserialize)]
            #[serde(remote = "Model")]
            enum Stored {$(
                #[serde(rename = $name)]
                $variant $(($($item),*))? $({ $(#[serde(rename = $field_name)] $field: $type),* })?
            ),*}

            impl serde::Serialize for Model {
                fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    Stored::serialize(self, serializer)
                }
            }

            impl<'de> serde::Deserialize<'de> for Model {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    Stored::deserialize(deserializer)
                }
            }
        };
    };
}

pub(super) use {record, variants};
