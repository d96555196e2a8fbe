// Package accounts moves money between accounts without a transaction. The
// payer debits itself and emits a credit; a payee that is not open emits a
// refund. Each event takes effect exactly once, so no money is made or lost.
package accounts

import (
	"errors"
	"iter"
	"strings"

	"github.com/actorgrid/actorgrid/actors"
)

// Transfer is an amount, in cents, on its way between two accounts.
type Transfer struct {
	From, To string
	Cents    int64
}

// Payer is the key of the account that the money leaves.
func (t Transfer) Payer() string { return t.From }

// Payee is the key of the account that the money is for.
func (t Transfer) Payee() string { return t.To }

// The streams of a transfer, in the order in which it passes them.
var (
	Debits  = actors.NewStream[Transfer]("debits")
	Credits = actors.NewStream[Transfer]("credits")
	Refunds = actors.NewStream[Transfer]("refunds")
)

// The PE type, with a method and a query.
var (
	Accounts = actors.NewPE("account",
		actors.On(Debits, Transfer.Payer, (*Account).Debit),
		actors.On(Credits, Transfer.Payee, (*Account).Credit),
		actors.On(Refunds, Transfer.Payer, (*Account).Refund))

	Deposit = actors.NewMethod(Accounts, "deposit", (*Account).Deposit)
	Audit   = actors.NewQuery(Accounts, "audit", audit, func(_ string, a, b Totals) Totals { return a.plus(b) })
)

// Account is one account's state.
type Account struct {
	Open                     bool
	Cents                    int64
	Sent, Declined, Refunded int64 // transfers
}

// Deposit opens the account if need be, and returns its balance.
func (a *Account) Deposit(_ *actors.Context, cents int64) (int64, error) {
	if cents < 0 || a.Cents+cents < 0 {
		return 0, errors.New("a deposit must be positive, and fit the balance")
	}
	a.Open, a.Cents = true, a.Cents+cents
	return a.Cents, nil
}

// Debit declines a transfer that the balance does not cover. A malformed one goes to the dead letters.
func (a *Account) Debit(ctx *actors.Context, t Transfer) error {
	switch {
	case t.Cents <= 0 || !a.Open:
		return errors.New("a transfer needs a positive amount and an open payer")
	case t.Cents > a.Cents:
		a.Declined++
	default:
		a.Cents -= t.Cents
		a.Sent++
		Credits.Emit(ctx, t)
	}
	return nil
}

// Credit sends the money back if the account is not open.
func (a *Account) Credit(ctx *actors.Context, t Transfer) error {
	if !a.Open {
		Refunds.Emit(ctx, t)
		ctx.Delete() // the event has made this PE, and nobody wants it
		return nil
	}
	a.Cents += t.Cents
	return nil
}

// Refund takes back the money of a transfer that found no payee.
func (a *Account) Refund(_ *actors.Context, t Transfer) error {
	a.Cents += t.Cents
	a.Refunded++
	return nil
}

// Totals sums some accounts.
type Totals struct {
	Accounts, Cents, Sent, Declined, Refunded int64
}

func (t Totals) plus(other Totals) Totals {
	return Totals{t.Accounts + other.Accounts, t.Cents + other.Cents, t.Sent + other.Sent, t.Declined + other.Declined, t.Refunded + other.Refunded}
}

// audit sums the accounts whose keys have a prefix.
func audit(prefix string, accounts iter.Seq2[string, *Account]) (totals Totals) {
	for key, a := range accounts {
		if strings.HasPrefix(key, prefix) {
			totals = totals.plus(Totals{1, a.Cents, a.Sent, a.Declined, a.Refunded})
		}
	}
	return totals
}
