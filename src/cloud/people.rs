//! Who a webhook item is about: a phone number, a business-scoped user id, or both.

use foldhash::HashMap;
use serde_json::Value;

use super::content::filled;
use crate::{Address, AddressKind};

#[derive(Clone)]
pub(super) struct Person {
    pub(super) phone: Option<Address>,
    pub(super) user_id: Option<Address>,
    pub(super) name: Option<String>,
}

impl Person {
    /// Each name counts as what it is, whichever of the two fields holds it.
    pub(super) fn read(phone: &Value, user_id: &Value) -> Self {
        let names = [phone, user_id].map(|name| Address::parse_international(name.as_str()?).ok());
        let find = |fits: fn(&Address) -> bool| names.iter().flatten().find(|a| fits(a)).cloned();
        let phone = find(|name| name.kind() == AddressKind::Phone);
        Self { phone, user_id: find(is_user_id), name: None }
    }

    fn names(&self) -> impl Iterator<Item = &Address> {
        self.user_id.iter().chain(&self.phone)
    }
}

/// A change's `contacts`, under each of their names.
pub(super) struct Contacts(HashMap<Address, Person>);

impl Contacts {
    /// Adds what the list says about `person`. A contact who shares no name is somebody else.
    pub(super) fn complete(&self, person: Person) -> Person {
        let Some(listed) = person.names().find_map(|name| self.0.get(name)).cloned() else {
            return person;
        };
        let (phone, user_id) = (person.phone.or(listed.phone), person.user_id.or(listed.user_id));
        Person { phone, user_id, name: listed.name }
    }
}

impl FromIterator<Value> for Contacts {
    fn from_iter<T: IntoIterator<Item = Value>>(contacts: T) -> Self {
        let mut by_name = HashMap::default();
        for contact in contacts {
            let name = filled(&contact["profile"]["name"]);
            let person = Person { name, ..Person::read(&contact["wa_id"], &contact["user_id"]) };
            by_name.extend(person.names().map(|name| (name.clone(), person.clone())));
        }
        Self(by_name)
    }
}

/// The other hidden ids are LIDs, which mean nothing to the Cloud API.
pub(super) fn is_user_id(address: &Address) -> bool {
    address.kind() == AddressKind::Hidden && address.jid() == address.user()
}
