//! The least generalization that passes a test, in few tests: each one reads a whole table.
//!
//! A node gives each column a level, from 0 (as it is) to its height (hidden). Whatever is coarser than a passing node
//! passes too, so one failure rules out every node below it.

/// Past these, the answer is one that no single step can lessen, but another may cost less.
const MOST_NODES: usize = 100_000;
const MOST_TESTS: usize = 200;

/// The levels, and whether they are known to cost least. The bottom node must fail, and the top one pass.
pub async fn least(
    heights: &[usize],
    mut passes: impl AsyncFnMut(&[usize]) -> anyhow::Result<bool>,
) -> anyhow::Result<(Vec<usize>, bool)> {
    let is_below = |low: &[usize], high: &[usize]| low.iter().zip(high).all(|(low, high)| low <= high);
    let (mut best, mut failed) = (heights.to_vec(), vec![vec![0; heights.len()]]);
    for column in 0..heights.len() {
        while let Some(node) = lowered(&best, column) {
            if failed.contains(&node) || !passes(&node).await? {
                failed.push(node);
                break;
            }
            best = node;
        }
    }
    let Some(mut open) = nodes(heights) else { return Ok((best, false)) };
    open.sort_by_cached_key(|node| cost(heights, node));
    open.retain(|node| cost(heights, node) < cost(heights, &best) && !failed.iter().any(|it| is_below(node, it)));
    for _ in 0..MOST_TESTS {
        // A costly node most likely rules out many by failing, and still improves on the best by passing.
        let Some(node) = open.last().cloned() else { return Ok((best, true)) };
        if passes(&node).await? {
            open.retain(|other| cost(heights, other) < cost(heights, &node));
            best = node;
        } else {
            open.retain(|other| !is_below(other, &node));
        }
    }
    Ok((best, open.is_empty()))
}

fn lowered(node: &[usize], column: usize) -> Option<Vec<usize>> {
    let mut node = node.to_vec();
    let level = node.get_mut(column)?;
    *level = level.checked_sub(1)?;
    Some(node)
}

/// Hiding any column costs the same, and each step towards that costs its share.
fn cost(heights: &[usize], node: &[usize]) -> usize {
    const HIDDEN: usize = 840;
    node.iter().zip(heights).map(|(level, height)| HIDDEN * level / height.max(&1)).sum()
}

fn nodes(heights: &[usize]) -> Option<Vec<Vec<usize>>> {
    heights.iter().try_fold(vec![Vec::new()], |nodes, height| {
        let longer = nodes.iter().flat_map(|node| (0..=*height).map(move |level| [node.as_slice(), &[level]].concat()));
        (nodes.len() * (height + 1) <= MOST_NODES).then(|| longer.collect())
    })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[tokio::test]
    async fn it_finds_what_trying_every_node_finds() {
        let mut random = StdRng::seed_from_u64(8);
        for _ in 0..200 {
            let heights: Vec<usize> = (0..random.random_range(1..5)).map(|_| random.random_range(1..5)).collect();
            let all = nodes(&heights).unwrap();
            let minimal: Vec<_> = (0..3).map(|_| &all[random.random_range(1..all.len())]).collect();
            let passes = |node: &[usize]| minimal.iter().any(|low| low.iter().zip(node).all(|(low, high)| low <= high));
            let (found, is_least) = least(&heights, async |node| Ok(passes(node))).await.unwrap();
            assert!(passes(&found) && is_least);
            assert_eq!(Some(cost(&heights, &found)), minimal.iter().map(|node| cost(&heights, node)).min());
        }
    }
}
