name: Food Bank Referrals
split: sealed
organisation: a charity with 14 centres, 9 staff and 300 volunteers
summary: Schools, surgeries and advice agencies refer households for food parcels with paper vouchers. The charity wants digital referrals and a view of stock, and has no technical staff.
budget: a single grant of £85k, then at most £9k a year
deadline: the grant must be spent within nine months
rules: [UK GDPR, Charity Commission reporting, safeguarding policy]
conflict: The funder wants detailed data on each household, while centre leads fear that questions will keep people away.
variables:
  decision: a low-code platform or a hosted charity case management product
  process: referring a household and handing over a parcel
  capability: referral and case management for a small charity
  ai_system: weekly parcel demand forecast
  data_product: anonymous food need by ward
  domain: community food support
principles:
  - [Dignity before data, Ask only what is needed to give help.]
  - [Nothing to maintain, Use hosted products that a volunteer can administer.]
  - [Never turn someone away, A failed system must not stop a parcel.]
stakeholders:
  - [Chair of Trustees, high, Reserves cover only three months, Keep running costs under £9k a year]
  - [Grant Officer at the funder, high, Its board wants evidence of impact, Get outcomes by ward every quarter]
  - [Safeguarding Lead, medium, Repeat crises go unseen across centres, Offer advice at every third referral in six months]
  - [Centre Volunteer Lead, medium, Many volunteers dislike computers, Train a volunteer in 15 minutes]
  - [School Family Worker, low, Paper vouchers run out and get lost, Refer a family in three minutes]
requirements:
  BR: [90% of 11000 yearly referrals are digital within a year., Quarterly reporting takes one day instead of eight., Wasted food falls by a quarter.]
  FR:
    - An approved agency refers a household, giving its size and dietary needs.
    - The household gets a code by text message or on paper.
    - A volunteer redeems a code on a shared tablet.
    - A third referral in six months alerts the advice worker.
    - Centres record stock by crate once a week.
  NFR-P: [Pages load in 3 seconds on a five-year-old tablet over 3G.]
  NFR-A: [A printed list lets a centre work through a whole session offline.]
  NFR-SEC: [Volunteers see only today's referrals for their own centre.]
  INT: [Codes are sent through a text message provider., Donation totals are exported to the accounts package as CSV.]
  DR: [Household records are made anonymous after two years., Reports hide any count below five.]
entities:
  - [Household, "contact name, postcode, size, dietary needs", special category, 2 years]
  - [Agency, "name, approver, status", not personal, while active]
  - [Referral, "reason, code, redeemed time", personal, 2 years]
  - [Stock count, "centre, category, crates", not personal, 3 years]
components:
  - [Referral form, hosted form, 0.94, 0.72]
  - [Repeat-need alerts, configured workflow, 0.70, 0.38]
  - [Case records, hosted database product, 0.50, 0.65]
  - [Text messages, pay-as-you-go provider, 0.33, 0.88]
  - [Sign-in, the charity's office accounts, 0.15, 0.84]
risks:
  - [The one volunteer who understands the system leaves, 4, 4, Train three administrators and write a handbook]
  - [A shared tablet exposes someone fleeing abuse, 2, 5, Hide addresses and lock after two minutes]
  - [The charity discount is withdrawn, 2, 4, Export all data monthly]
decided: [Give households a code and no account, household sign-in, Many have no email address or phone credit]
offers:
  - [£7k a year, case management made for charities, no stock records]
  - [£12k a year, a low-code platform with offline forms, costs more than the yearly limit]
design_gap: All volunteers share one sign-in, so access cannot be limited by centre.
