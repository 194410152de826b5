"""A generated card issuer's four tables: credit records with grades, applications, spending and arrears."""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import expit

GRADES = np.array(["A-优质客户", "B-良好客户", "C-普通客户", "D-风险客户"])
LIMITS = np.array([100_000, 50_000, 20_000, 10_000])
CARDS = np.array(["白金卡", "金卡", "银卡", "普卡"])
# Each answer's share of the applicants, and the points that the issuer gives it.
ANSWERS: dict[str, dict[str, tuple[float, int]]] = {
    "性别": {"男": (0.6, 0), "女": (0.4, 0)},
    "婚姻状态": {"未婚": (0.55, 0), "已婚": (0.38, 2), "离异": (0.06, 0), "丧偶": (0.01, 0)},
    "教育程度": {
        "初中及以下": (0.1, 0),
        "高中": (0.15, 1),
        "大专": (0.25, 2),
        "本科": (0.4, 4),
        "硕士及以上": (0.1, 6),
    },
    "职业类别": {
        "私营企业": (0.5, 1),
        "个体户": (0.15, 0),
        "外资企业": (0.15, 3),
        "国有企业": (0.1, 5),
        "其他企业": (0.1, 0),
    },
    "户籍": dict.fromkeys(["北京", "上海", "广东", "浙江", "四川", "湖南", "河南", "山东"], (0.125, 0)),
    "居住类型": {"租房": (0.7, 0), "自购房": (0.27, 8), "其他": (0.03, 0)},
    "车辆情况": {"无": (0.7, 0), "有": (0.3, 4)},
    "保险缴纳": {"有": (0.6, 3), "无": (0.4, 0)},
    "信贷情况": {"现在没有贷款": (0.5, 2), "正在偿还": (0.3, 1), "正常还款": (0.14, 4), "还在拖欠": (0.06, -6)},
}


def generate(rows: int = 2000, seed: int = 0) -> dict[str, pd.DataFrame]:
    """`rows` applicants, of whom about six in ten get a card and a grade. The grade follows their points."""
    rng = np.random.default_rng(seed)
    age = np.minimum(18 + rng.gamma(2.5, 6, rows).astype(int), 80)
    years = (rng.random(rows) * (age - 17)).astype(int)
    income = rng.lognormal(11.4, 1.1, rows).round(-2)
    points = 50 + 4 * np.digitize(income, [4e4, 8e4, 1.5e5, 3e5, 8e5]) + 2 * np.digitize(years, [3, 10])
    answers = {}
    for question, choices in ANSWERS.items():
        shares, worth = np.array(list(choices.values())).T
        chosen = rng.choice(len(choices), rows, p=shares)
        answers[question], points = np.array(list(choices))[chosen], points + worth[chosen].astype(int)
    applications = pd.DataFrame({"客户号": 100_000 + np.arange(rows), "年龄": age, **answers})
    applications = applications.assign(工作年限=np.where(rng.random(rows) < 0.03, np.nan, years), 个人年收入=income)

    approved = points >= 70
    total = np.minimum((points[approved] - 70) * 2 + 61, 100)
    grade = 3 - np.digitize(total, [70, 80, 90])
    records = applications[approved].drop(columns="信贷情况").reset_index(drop=True)
    records = records.rename(columns={"年龄": "年龄_连续", "个人年收入": "个人收入_连续"})
    records = records.assign(信用总评分=total, 信用等级=GRADES[grade], 额度=LIMITS[grade], 审批结果="0-通过")
    return {
        "records": records,
        "applications": applications,
        "spending": _spending(records, grade, rng),
        "arrears": _arrears(records[rng.random(len(grade)) < expit(0.4 * grade - 3.8)], rng),
    }


def _spending(records: pd.DataFrame, grade: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    rows = len(records)
    daily = (records["个人收入_连续"] ** 0.6 * rng.lognormal(0, 0.8, rows)).round()
    return records[["客户号", "额度", "个人收入_连续"]].assign(
        卡类别=CARDS[grade],
        币种代码="CNY",
        日均消费金额=daily,
        日均次数=1 + rng.poisson(2, rows),
        单笔消费最小金额=(daily * rng.uniform(0.01, 0.3, rows)).round(1),
        单笔消费最大金额=(daily * rng.uniform(2, 12, rows)).round(1),
        是否存在欺诈=(rng.random(rows) < 0.04).astype(int),
    )


def _arrears(late: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    owed = (late["额度"] * rng.uniform(0.2, 1, len(late))).round(1)
    table = late[["客户号", "额度"]].assign(拖欠标识=1, 拖欠总金额=owed, 逾期天数=rng.integers(1, 180, len(late)))
    return table.reset_index(drop=True)
