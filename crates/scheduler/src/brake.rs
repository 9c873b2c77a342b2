//! The deletion brake's budget. The gate says which plans draw on it, and holds them once it is engaged.

use berth_planner::Brake;
use berth_store::Drawn;
use jiff::{SignedDuration, Timestamp};

#[derive(Clone, Copy, clap::Args)]
pub struct Budget {
    /// How many workloads may lose an established copy, with no replacement, within the window
    #[arg(long = "brake-draws", env = "BERTH_BRAKE_DRAWS", default_value_t = 50)]
    pub draws: u32,
    /// How long a draw counts against the brake's budget
    #[arg(long = "brake-window-seconds", env = "BERTH_BRAKE_WINDOW_SECONDS", default_value_t = 600)]
    pub window_seconds: u32,
    /// How old a copy must be for its removal to draw
    #[arg(long = "brake-established-seconds", env = "BERTH_BRAKE_ESTABLISHED_SECONDS", default_value_t = 600)]
    pub established_seconds: u32,
}

impl Budget {
    pub(crate) fn brake(self, engaged: bool) -> Brake {
        Brake { engaged, established: SignedDuration::from_secs(self.established_seconds.into()) }
    }

    fn counts(self, drawn_at: Timestamp, now: Timestamp) -> bool {
        now.duration_since(drawn_at) < SignedDuration::from_secs(self.window_seconds.into())
    }

    pub(crate) fn left(self, drawn: &Drawn, now: Timestamp) -> u32 {
        let recent = drawn.draws.iter().filter(|(at, _)| self.counts(*at, now));
        if drawn.engaged.is_some() {
            0
        } else {
            recent.fold(self.draws, |left, (_, draws)| left.saturating_sub(*draws))
        }
    }

    /// Takes `draws` if they fit together with those that are still `to_come`, and otherwise engages the brake.
    pub(crate) fn draw(self, drawn: &mut Drawn, draws: u32, to_come: u32, now: Timestamp) {
        drawn.draws.retain(|(at, _)| self.counts(*at, now));
        if draws.saturating_add(to_come) <= self.left(drawn, now) {
            drawn.draws.push((now, draws));
        } else {
            drawn.engaged.get_or_insert(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: Budget = Budget { draws: 50, window_seconds: 600, established_seconds: 600 };

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    #[test]
    fn draws_come_back_as_they_leave_the_window() {
        let mut drawn = Drawn::default();
        BUDGET.draw(&mut drawn, 30, 0, at(0));
        BUDGET.draw(&mut drawn, 20, 0, at(100));
        assert_eq!([599, 600, 700].map(|now| BUDGET.left(&drawn, at(now))), [0, 30, 50]);
        assert_eq!(drawn.engaged, None);
    }

    #[test]
    fn the_first_part_of_a_change_that_would_overdraw_engages_the_brake_until_a_reset() {
        let mut drawn = Drawn::default();
        BUDGET.draw(&mut drawn, 1, 50, at(0));
        assert_eq!((drawn.engaged, drawn.draws.len()), (Some(at(0)), 0));
        assert_eq!(BUDGET.left(&drawn, at(86_400)), 0);

        let mut drawn = drawn.after(Some(at(10)));
        BUDGET.draw(&mut drawn, 5, 0, at(20));
        // Neither the same reset nor a replica that has not heard of it starts afresh again.
        assert_eq!(BUDGET.left(&drawn.after(Some(at(10))).after(None), at(30)), 45);
    }
}
