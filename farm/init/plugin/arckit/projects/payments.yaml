name: Instant Payments Gateway
split: held_in
organisation: a building society with 1.3 million members
summary: A new gateway replaces overnight batch transfers with instant payments. The mainframe ledger stays, and is closed for 50 minutes every night.
budget: £6.4m over two years
deadline: certified by the payment scheme within 14 months, when the batch contract ends
rules: [Payment Services Regulations 2017, FCA operational resilience rules, ISO 20022, UK GDPR]
conflict: Financial crime wants to hold doubtful payments for review, while the product team has promised members arrival within seconds.
variables:
  decision: how payments are authorised while the ledger is closed at night
  process: screening and sending an outbound payment
  capability: real-time payment processing and fraud screening
  ai_system: payment scam detection model
  data_product: settled payments
  domain: retail instant payments
principles:
  - [Money moves exactly once, Every instruction is idempotent and reconciled daily.]
  - [Stay within impact tolerance, No important service is down for more than two hours.]
  - [Plan the exit, Each critical supplier has a tested exit plan.]
stakeholders:
  - [Chief Risk Officer, high, The regulator has questioned two outages, Prove recovery within two hours in a yearly test]
  - [Head of Savings Products, high, Members leave for banks with instant transfers, Halve account closures that cite slow payments]
  - [Head of Financial Crime, high, Scam refunds cost £1.9m last year, Stop 70% of scam value before it leaves]
  - [Mainframe Service Owner, medium, Only four engineers know the ledger, Add no more than 5% to ledger load]
  - [Branch Network Director, low, Staff rekey 900 transfers a day, End rekeying in all 84 branches]
requirements:
  BR: [All transfers leave the batch service before its contract ends., Scam losses fall below £600k a year., A payment costs less than 6p to process.]
  FR:
    - A member sends up to £25,000 at any hour.
    - The payee's name is checked before a first payment.
    - Every payment is screened for sanctions and scams before release.
    - An analyst releases or rejects a held payment, giving a reason.
    - Scheme settlement is reconciled with the ledger three times a day.
  NFR-P: [99% of payments complete in 5 seconds at 150 payments a second.]
  NFR-A: [Availability is 99.99% with no data loss and recovery in 15 minutes.]
  NFR-SEC: [Signing keys stay in hardware security modules under dual control.]
  INT: [The scheme is reached with ISO 20022 pacs.008 and pacs.002 messages., Ledger postings go through the existing message queue.]
  DR: [Payment records cannot be altered and are kept for six years., Each screening decision is stored with the rule or model version behind it.]
entities:
  - [Member, "member number, name, risk rating", personal, 6 years after closure]
  - [Payee, "sort code, account number, name check result", personal, 6 years]
  - [Payment, "amount, reference, status, idempotency key", personal, 6 years]
  - [Screening decision, "score, version, analyst, reason", personal, 6 years]
components:
  - [Payments API, container service behind mutual TLS, 0.88, 0.55]
  - [Scam screening, supplier model with local rules, 0.68, 0.44]
  - [Stand-in balances, cache built in house, 0.50, 0.22]
  - [Scheme connector, certified managed gateway, 0.32, 0.71]
  - [Key storage, managed hardware security modules, 0.12, 0.80]
risks:
  - [Scheme certification slips past the end of the batch contract, 3, 5, Book the test window now and price a three-month extension]
  - [Stand-in balances allow overdrawn accounts, 3, 3, "Cap night payments at £2,000 for each member"]
  - [False alerts swamp the analysts, 4, 3, Run screening in shadow for eight weeks]
decided: [Connect through a managed gateway, direct scheme membership, Direct membership would take 24 months]
offers:
  - [£890k a year, a certified gateway in two data centres, no stand-in processing]
  - [£640k a year plus 2p a payment, a cloud payment hub with screening, recovery takes 60 minutes]
design_gap: Both key stores are in one data centre, so the recovery target cannot be met.
