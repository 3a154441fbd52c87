//! The open windows of one key, in order, each with the id of its state.

use std::collections::BTreeMap;

use super::Window;

/// Most keys have one window at a time, and a tree's first node is twice the size of its state.
#[derive(Debug)]
pub(super) enum KeyWindows {
    AtMostOne(Option<(Window, usize)>),
    Many(BTreeMap<Window, usize>),
}

impl KeyWindows {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::AtMostOne(only) => only.is_none(),
            Self::Many(all) => all.is_empty(),
        }
    }

    pub fn windows(&self) -> Vec<Window> {
        match self {
            Self::AtMostOne(only) => only.iter().map(|(window, _)| window.clone()).collect(),
            Self::Many(all) => all.keys().cloned().collect(),
        }
    }

    pub fn get(&self, window: &Window) -> Option<usize> {
        match self {
            Self::AtMostOne(only) => only.as_ref().filter(|it| it.0 == *window).map(|it| it.1),
            Self::Many(all) => all.get(window).copied(),
        }
    }

    /// The bounds and id of the last session to overlap `start..end`. Only touching is not enough.
    pub fn last_overlap(&self, start: i64, end: i64) -> Option<(i64, i64, usize)> {
        let limit = Window::Interval {
            start: end.saturating_sub(1),
            end: i64::MAX,
        };
        match self.last_up_to(&limit)? {
            (&Window::Interval { start: from, end }, id) if end > start => Some((from, end, id)),
            _ => None,
        }
    }

    pub fn insert(&mut self, window: Window, id: usize) {
        match self {
            Self::AtMostOne(only) => match only.take() {
                None => *only = Some((window, id)),
                Some(first) => *self = Self::Many(BTreeMap::from([first, (window, id)])),
            },
            Self::Many(all) => drop(all.insert(window, id)),
        }
    }

    pub fn remove(&mut self, window: &Window) -> Option<usize> {
        match self {
            Self::AtMostOne(only) => only.take_if(|only| only.0 == *window).map(|(_, id)| id),
            Self::Many(all) => all.remove(window),
        }
    }

    fn last_up_to(&self, limit: &Window) -> Option<(&Window, usize)> {
        match self {
            Self::AtMostOne(only) => {
                let (window, id) = only.as_ref()?;
                (window <= limit).then_some((window, *id))
            }
            Self::Many(all) => {
                let (window, id) = all.range(..=limit).next_back()?;
                Some((window, *id))
            }
        }
    }
}
