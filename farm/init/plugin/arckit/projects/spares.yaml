name: Deployed Spares Tracking
split: sealed
organisation: a defence logistics agency
summary: Storekeepers track 180,000 lines of vehicle spares across depots and field units that can be offline for weeks. Spreadsheets and a 25-year-old system now disagree on a fifth of the stock.
budget: £11m over five years
deadline: first brigade equipped for an exercise in 16 months
rules: [JSP 440, JSP 936, Secure by Design, export controls, handling at OFFICIAL-SENSITIVE]
conflict: Headquarters wants a live picture of all stock, while field units must stay radio silent and keep control of their own stores.
variables:
  decision: how stock counts are merged after a unit has been offline
  process: demanding a spare part from the field
  capability: offline inventory management
  ai_system: component failure forecasting model
  data_product: fleet spares availability
  domain: defence logistics
principles:
  - [Offline is normal, Every field task works with no network.]
  - [Need to know, Unit locations and holdings are shown only to cleared roles.]
  - [Own the data, The agency holds its data and interfaces free of supplier rights.]
stakeholders:
  - [Senior Responsible Owner, high, Auditors qualified the stock accounts twice, Reach 98% stock accuracy in three years]
  - [Fleet Commander, high, One vehicle in four is waiting for parts, Raise vehicle availability from 68% to 80%]
  - [Security Assurance Lead, high, A captured tablet could reveal positions, Expose nothing from a lost device]
  - [Unit Storekeeper, low, Each issue is written down three times, Record an issue in 20 seconds with gloves on]
  - [Commercial Officer, medium, The last supplier charged for every data extract, Be able to change supplier in six months]
requirements:
  BR: [Stock accuracy reaches 98%., Vehicles waiting for parts fall by half., Surplus purchases fall by £4m a year.]
  FR:
    - A storekeeper receives, issues and counts stock by scanning.
    - A device works for 30 days without a connection.
    - Conflicting counts are shown to a supervisor and never overwritten silently.
    - An urgent demand is sent first when a link appears.
    - Serialised parts keep their whole history of fitting and repair.
  NFR-P: [A day's changes synchronise in five minutes over a 64 kbit/s link.]
  NFR-A: [The central service is available 99.5% of the time and recovers in eight hours.]
  NFR-SEC: [Devices are encrypted and erase their keys after ten failed sign-ins.]
  INT: [Valuations are posted to the finance system nightly., Catalogue data is loaded by NATO stock number each week.]
  DR: [Stock movements are an append-only record kept for seven years., Unit locations are stored apart from holdings.]
entities:
  - [Item, "stock number, description, export control class", not personal, life of the fleet]
  - [Holding, "unit, quantity, condition", not personal, 7 years]
  - [Movement, "type, quantity, device, service number", personal, 7 years]
  - [Demand, "priority, required date, status", not personal, 7 years]
components:
  - [Field app, native application on rugged tablets, 0.93, 0.40]
  - [Offline merge, event log built in house, 0.66, 0.20]
  - [Inventory core, commercial warehouse package, 0.52, 0.69]
  - [Cross-domain gateway, assured appliance, 0.30, 0.53]
  - [Secure hosting, defence private cloud, 0.10, 0.76]
risks:
  - [Legacy data is too poor to migrate, 5, 4, "Count the 12,000 most valuable lines first"]
  - [Security assurance delays the exercise, 3, 4, Assess continuously from the first increment]
  - [Units keep their spreadsheets, 4, 3, Design with storekeepers and withdraw the paper ledger]
decided: [Buy the warehouse core and build only the field app, a wholly bespoke system, Depot processes are standard and field work is not]
offers:
  - [£1.4m a year, a warehouse suite with a mobile client, works offline for only 72 hours]
  - [£1.1m a year, an asset platform with event replication, support staff are not security cleared]
design_gap: The last write wins when counts conflict, which loses stock movements.
