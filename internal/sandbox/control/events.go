package control

import (
	"cmp"
	"context"
	"net/http"
	"time"
)

// RemoveReservation ends a reservation now, as its end date would. Like the other
// events here, it waits for what follows only in an instant sandbox.
func (c *Client) RemoveReservation(ctx context.Context, project, zone, name string) error {
	return c.call(ctx, "remove reservation "+name, http.MethodPost, "reservations:remove", Reservation{Project: project, Zone: zone, Name: name}, nil)
}

// An Expiry ends the run of Flex-start machines.
type Expiry struct {
	Project string `json:"project"`
	// Machine names the one to end. The default is all of the project's.
	Machine string `json:"machine,omitempty"`
}

// Expire ends running Flex-start machines as if their time were up, and returns
// their names. It fails if there is none.
func (c *Client) Expire(ctx context.Context, e Expiry) (names []string, err error) {
	err = c.call(ctx, "expire Flex-start machines", http.MethodPost, "expiries", e, &names)
	return names, err
}

// A Maintenance is a notice for one machine, or for those that run in a reservation.
type Maintenance struct {
	Project string `json:"project"`
	// Zone is needed for a reservation, or if several zones have a machine of the name.
	Zone        string `json:"zone,omitempty"`
	Machine     string `json:"machine,omitempty"`
	Reservation string `json:"reservation,omitempty"`
	// In is how long from now its window opens.
	In time.Duration `json:"in"`
	// Unscheduled makes it the answer to a fault, and not a planned update.
	Unscheduled bool `json:"unscheduled,omitempty"`
	// Fixed keeps users from starting it early.
	Fixed bool `json:"fixed,omitempty"`
}

// AnnounceMaintenance gives notice. When the window opens, a machine that cannot
// migrate is REPAIRING for the repair time, and then restarts if it is set to.
func (c *Client) AnnounceMaintenance(ctx context.Context, m Maintenance) error {
	return c.call(ctx, "announce maintenance of "+cmp.Or(m.Machine, m.Reservation), http.MethodPost, "maintenance", m, nil)
}

// SetRepairTime sets how long machines stay REPAIRING from now on. The default is
// two seconds, and no time in an instant sandbox.
func (c *Client) SetRepairTime(ctx context.Context, d time.Duration) error {
	return c.call(ctx, "set the repair time", http.MethodPost, "repairTime", d, nil)
}

// FinishRepairs ends the repair of every machine that is REPAIRING.
func (c *Client) FinishRepairs(ctx context.Context) error {
	return c.call(ctx, "finish the repairs", http.MethodPost, "repairs:finish", nil, nil)
}
