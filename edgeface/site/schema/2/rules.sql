CREATE INDEX permits_by_group ON permits (group_id, door_id);
CREATE INDEX permits_by_door ON permits (door_id);
