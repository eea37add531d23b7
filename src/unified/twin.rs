//! The numbers of partitions.

/// One cluster's partition of a topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Twin {
    pub partition: i32,
    pub cluster: usize,
}

impl Twin {
    /// From the index that clients see. A topic that grows keeps its numbers.
    pub fn of(visible: i32) -> Self {
        Self { partition: visible >> 1, cluster: (visible & 1) as usize }
    }

    pub fn both(partition: i32) -> [Self; 2] {
        [0, 1].map(|cluster| Self { partition, cluster })
    }

    pub fn visible(self) -> i32 {
        self.partition << 1 | self.cluster as i32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_index_that_a_client_sends_comes_back_the_same() {
        assert_eq!(Twin::of(5), Twin { partition: 2, cluster: 1 });
        for visible in [i32::MIN, -1, 0, 1, 2, i32::MAX] {
            assert_eq!(Twin::of(visible).visible(), visible);
        }
    }
}
