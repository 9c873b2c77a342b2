//! Berth's pure planner: claim, place, divide, render, gate.
