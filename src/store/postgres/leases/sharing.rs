//! How many accounts a node should hold, and which.

use foldhash::HashSet;

/// An account that this node wants.
pub(super) struct Standing {
    pub(super) account: String,
    pub(super) is_mine: bool,
    pub(super) is_free: bool,
    /// How many live nodes want it, this one included.
    pub(super) wanted_by: i64,
}

/// Remembers enough between beats to take what nobody else will.
#[derive(Default)]
pub(super) struct Sharing {
    /// The accounts that were free at each of the last few beats.
    free_lately: [HashSet<String>; 3],
    /// Taken beyond our share because they stayed free. Handing them over would only repeat that.
    adopted: HashSet<String>,
    wanted_by_in_all: i64,
}

pub(super) struct Plan {
    pub(super) take: Vec<String>,
    pub(super) surplus: HashSet<String>,
}

impl Sharing {
    pub(super) fn plan(&mut self, mut accounts: Vec<Standing>) -> Plan {
        let wanted_by_in_all = accounts.iter().map(|it| it.wanted_by).sum();
        if std::mem::replace(&mut self.wanted_by_in_all, wanted_by_in_all) != wanted_by_in_all {
            self.adopted.clear();
        }
        let share: f64 = accounts.iter().map(|it| 1.0 / it.wanted_by.max(1) as f64).sum();
        // Less a hair, because thirds do not add up exactly.
        let share = (share - 1e-6).ceil() as usize;
        // Those that fewest others could run come first. At random among equals, so that nodes which
        // start together do not all reach for the same ones.
        fastrand::shuffle(&mut accounts);
        accounts.sort_by_key(|it| (it.wanted_by, !self.adopted.contains(&it.account)));

        let mine = accounts.iter().filter(|it| it.is_mine);
        let mut room = share.saturating_sub(mine.clone().count());
        let surplus =
            mine.skip(share).filter(|it| it.wanted_by > 1 && !self.adopted.contains(&it.account));
        let surplus = surplus.map(|it| it.account.clone()).collect();
        let (mut take, mut left_free) = (Vec::new(), HashSet::default());
        for Standing { account, .. } in accounts.into_iter().filter(|it| it.is_free) {
            if room > 0 {
                room -= 1;
                take.push(account);
            } else if self.free_lately.iter().all(|free| free.contains(&account)) {
                self.adopted.insert(account.clone());
                take.push(account);
            } else {
                left_free.insert(account);
            }
        }
        self.free_lately.rotate_left(1);
        self.free_lately[0] = left_free;
        Plan { take, surplus }
    }
}
